# The daemon of compose.yaml. docs/reference/configuration.md explains every key.
# After a change, run: docker compose restart edgeguard

places:
  hallway:
    microphone: ${MICROPHONE}

second_opinion: worker

mqtt:
  host: mosquitto
  username: edgeguard
  password: ${MQTT_PASSWORD}

page:
  address: 0.0.0.0
  password: ${WEB_PASSWORD}
  # The name under which other containers, such as Prometheus, reach it.
  host_name: edgeguard
