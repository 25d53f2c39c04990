# edgeguard, a second-opinion worker and Mosquitto. docs/guides/container.md says how to write .env.

name: edgeguard

x-service: &service
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # A core dump would contain passwords and recorded audio.
  ulimits: {core: 0}
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

services:
  edgeguard:
    <<: *service
    build: .
    environment:
      MQTT_PASSWORD: ${DEVICE_PASSWORD:?set it in .env}
      WEB_PASSWORD: ${WEB_PASSWORD:?set it in .env}
      MICROPHONE: ${MICROPHONE:?set it in .env, to an RTSP URL or part of a device name}
      TZ: ${TZ:-UTC}
    volumes:
      - ./container/config:/etc/edgeguard:ro
      - state:/var/lib/edgeguard
    ports: ["${BIND_ADDRESS:-127.0.0.1}:8130:8130"]
    # For a USB microphone:
    # devices: [/dev/snd]

  worker:
    <<: *service
    build: .
    command: [worker, -c, /etc/edgeguard/worker.yaml]
    environment:
      MQTT_PASSWORD: ${WORKER_PASSWORD:?set it in .env}
      WEB_PASSWORD: ${WEB_PASSWORD:?set it in .env}
    volumes:
      - ./container/config:/etc/edgeguard:ro
      - worker-state:/var/lib/edgeguard
    ports: ["${BIND_ADDRESS:-127.0.0.1}:8131:8130"]
    healthcheck:
      test: [CMD, edgeguard, status, --worker]
      # The first start downloads the models.
      start_period: 10m

  mosquitto:
    <<: *service
    image: docker.io/library/eclipse-mosquitto:2
    user: "1883:1883"
    entrypoint: [sh, /mosquitto/config/start.sh]
    environment:
      DEVICE_PASSWORD: ${DEVICE_PASSWORD:?set it in .env}
      WORKER_PASSWORD: ${WORKER_PASSWORD:?set it in .env}
      HOME_ASSISTANT_PASSWORD: ${HOME_ASSISTANT_PASSWORD:?set it in .env}
    volumes:
      - ./container/mosquitto:/mosquitto/config:ro
      - ./config/mosquitto.acl:/mosquitto/mosquitto.acl:ro
      - broker-data:/mosquitto/data
    ports: ["${BIND_ADDRESS:-127.0.0.1}:1883:1883"]

volumes:
  state:
  worker-state:
  broker-data:
