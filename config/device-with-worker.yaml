# A device whose uncertain scores a worker verifies. docs/guides/second-opinion.md explains the setup.
# Each request sends a few seconds of audio through the broker, so give the broker an ACL: see mosquitto.acl.

places:
  hallway:
    microphone: USB Audio

# With every default, this is just `second_opinion: worker`.
second_opinion:
  mode: worker
  # With no result by then, the device decides alone.
  deadline_seconds: 1
  zones:
    # Request verification from a score of 0.2, and alert without it from 0.8.
    gunshot: {low: 0.2, high: 0.8}
    # Never send audio because of this label's score.
    baby_crying: off

mqtt:
  host: broker.local
  username: edgeguard
  password_file: /etc/edgeguard/mqtt-password
