# The worker of compose.yaml.

mqtt:
  host: mosquitto
  username: edgeguard-worker
  password: ${MQTT_PASSWORD}

# A worker serves only /metrics and /healthz.
page:
  address: 0.0.0.0
  password: ${WEB_PASSWORD}
  host_name: worker
