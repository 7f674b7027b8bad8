"""The asyncio service around the engine: MQTT, the store and timers."""
