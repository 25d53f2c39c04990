# The manifest of the Home Assistant add-on. For examples of edgeguard's own config, see config/.
# It is at the root because the Supervisor builds the Dockerfile beside it, with this directory as the context.

name: edgeguard
slug: edgeguard
version: 0.1.0
description: Detects smoke alarms, breaking glass and other sound events
arch: [aarch64, amd64]
services: ["mqtt:need"]
supervisor_api_tcp: false
audio: true
ingress: true
ingress_port: 8130
panel_icon: mdi:ear-hearing
ports: {8130/tcp: null}
map:
  - {type: app_config, read_only: false}
backup_exclude: [state/models, state/.cache]

options:
  places:
    - name: Home
  sounds: []
  notify: []
  clips: false
schema:
  places:
    - name: str(1,64)
      microphone: str?
      camera: str?
  sounds: ["str?"]
  notify: ["password?"]
  clips: bool
  web_password: password?
  public_url: url?
