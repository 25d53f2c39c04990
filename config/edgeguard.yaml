# Every key is optional. docs/reference/configuration.md explains them all.
# After a change, run: edgeguard check -c edgeguard.yaml

places:
  hallway:
    # Part of a name that `edgeguard check` lists. Leave it out for the default microphone.
    microphone: USB Audio

sounds:
  # docs/reference/labels.md lists every label, and whether it is on by default.
  dog_bark: on
  # The default threshold is 0.5. A higher one gives fewer false positives, and more misses.
  glass_breaking: {threshold: 0.6}

# The web UI, at http://127.0.0.1:8130. docs/guides/web-ui.md says how to reach it from a phone.
# page: on
# Keeps ten seconds of audio around each alert, for a week.
# clips: on

mqtt:
  host: localhost
  username: edgeguard
  password_file: /etc/edgeguard/mqtt-password
