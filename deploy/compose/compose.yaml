# Run ./make-secrets.sh once, then: docker compose up -d
name: beliefstream

x-confined: &confined
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

services:
  mosquitto:
    <<: *confined
    image: eclipse-mosquitto:2.0.20
    command: [sh, /mosquitto/config/start.sh]
    working_dir: /mosquitto
    environment:
      SERVICE_PASSWORD: ${SERVICE_PASSWORD:?run ./make-secrets.sh}
      DEVICE_PASSWORD: ${DEVICE_PASSWORD:?run ./make-secrets.sh}
      OPERATOR_PASSWORD: ${OPERATOR_PASSWORD:?run ./make-secrets.sh}
    ports: ["${MQTT_ADDRESS:-127.0.0.1}:1883:1883"]
    volumes:
      - ./mosquitto:/mosquitto/config:ro
      - broker:/mosquitto/data

  beliefstream:
    <<: *confined
    image: beliefstream
    build:
      context: ../..
      dockerfile: deploy/Dockerfile
    depends_on: [mosquitto]
    environment:
      SERVICE_PASSWORD: ${SERVICE_PASSWORD:?run ./make-secrets.sh}
      DASHBOARD_TOKEN: ${DASHBOARD_TOKEN:?run ./make-secrets.sh}
    ports: ["127.0.0.1:8765:8765"]
    read_only: true
    cap_drop: [ALL]
    tmpfs: [/tmp]
    stop_grace_period: 30s
    volumes:
      - ./beliefstream.yaml:/etc/beliefstream/beliefstream.yaml:ro
      - store:/data

  # It has no password of its own, so it publishes no port. Grafana reaches it by name.
  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    cap_drop: [ALL]
    secrets: [dashboard_token]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - metrics:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    cap_drop: [ALL]
    depends_on: [prometheus]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./make-secrets.sh}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/beliefstream.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/beliefstream.yaml:ro
      - ./grafana/beliefstream.json:/etc/grafana/dashboards/beliefstream.json:ro
      - grafana:/var/lib/grafana

secrets:
  dashboard_token:
    environment: DASHBOARD_TOKEN

volumes:
  broker:
  store:
  metrics:
  grafana:
