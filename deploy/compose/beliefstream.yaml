broker: mqtt://beliefstream:${SERVICE_PASSWORD}@mosquitto:1883
store: /data/beliefstream.db
dashboard:
  address: 0.0.0.0:8765
  token: ${DASHBOARD_TOKEN}

# Put your own estimators here.
estimators:
  berries:
    kind: posterior
    topic: berries/{entity}
    evidence: each
    states: [lake, bog]
    decide_at: 0.99
    inputs:
      colour:
        categorical:
          lake: {black: 0.6, blue: 0.4}
          bog: {black: 0.3, blue: 0.7}
