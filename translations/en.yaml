# The labels of the Home Assistant add-on's options.
configuration:
  places:
    name: Places
    description: Each place is one device in Home Assistant.
    fields:
      name: {name: Name}
      microphone:
        name: Microphone
        description: An rtsp:// or rtsps:// URL. Without it, a place with no camera uses the add-on's audio input.
      camera:
        name: Camera
        description: An rtsp:// or rtsps:// URL, to detect overcrowding and distress. Not needed for sound.
  sounds:
    name: More sounds
    description: Labels to turn on, such as doorbell, door_knock, running_water or appliance_beep.
  notify:
    name: Notification URLs
    description: Webhooks or Apprise URLs that receive every alert.
  clips:
    name: Audio clips
    description: Keep ten seconds of audio around each alert, for a week.
  web_password:
    name: Web password
    description: Needed only for direct access to the port, as by Prometheus.
  public_url:
    name: Public URL
    description: The address of that port, for the links to clips in notifications.
network:
  8130/tcp: The web UI and /metrics, outside Home Assistant. Requires the web password.
