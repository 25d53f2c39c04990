# A microphone and two cameras, one of which is used only for its audio. Alerts are sent over TLS.

places:
  Nursery:
    microphone: USB Audio
    sounds:
      baby_crying: {threshold: 0.4}
  Porch:
    microphone: rtsp://viewer:password@porch.local/stream
    # This needs the extra `camera`. Read docs/guides/camera.md first.
    camera:
      source: rtsp://viewer:password@porch.local/substream
      max_faces: 8
    sounds:
      baby_crying: off
      siren: off
  Garage:
    microphone:
      source: rtsp://viewer:password@garage.local/stream
      # This camera has a noise gate. Its digital silence would otherwise be reported as a dead microphone.
      zeros_are_deafness: off
    sounds:
      loud_noise: {level_dbfs: -20}

mqtt:
  host: broker.local
  tls: on
  ca_file: /etc/edgeguard/ca.pem
  username: edgeguard
  password_file: /etc/edgeguard/mqtt-password

home_assistant:
  mute_minutes: 60
