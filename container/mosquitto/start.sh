#!/bin/sh
# Starts Mosquitto with the passwords from the environment.
set -eu

# Mosquitto requires that only its own user can read these two files.
umask 077
cat /mosquitto/mosquitto.acl >/tmp/acl
printf '%s:%s\n' \
    edgeguard "$DEVICE_PASSWORD" \
    edgeguard-worker "$WORKER_PASSWORD" \
    homeassistant "$HOME_ASSISTANT_PASSWORD" >/tmp/passwords
mosquitto_passwd -U /tmp/passwords

exec mosquitto -c /mosquitto/config/mosquitto.conf
