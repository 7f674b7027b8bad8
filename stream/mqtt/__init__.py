"""An MQTT client that acknowledges only when told to. It knows nothing of estimators."""
