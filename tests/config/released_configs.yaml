# The `expected` values are the output of the loader of commit 0caeb91. Do not regenerate them.
- origin: no keys
  text: ''
  expected: &id011
    places:
    - &id007
      name: raspberrypi
      microphone: &id012 {kind: device, source: '', display_name: the default microphone, zeros_are_deafness: true}
      sounds: &id001
        smoke_alarm: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        co_alarm: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        glass_breaking: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        gunshot: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        scream: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        siren: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        baby_crying: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        dog_bark: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        car_horn: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        chainsaw: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        cough: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        sneeze: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        loud_noise: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        overcrowding: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        emotion_cluster: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        fused_alert: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
      camera: null
      slug: raspberrypi
    sounds: *id001
    mqtt: null
    home_assistant: {discovery_prefix: homeassistant, status_topic: homeassistant/status, mute_minutes: 30.0}
    state_dir: /var/lib/edgeguard
    device_id: null
    second_opinion: &id006
      mode: 'off'
      deadline_seconds: 1.0
      topology: cascade
      zones: {}
    worker: &id002
      rule: null
      profile: low
      lexicon: null
      captioner: []
      requests_per_second: 10.0
    camera: &id003 {size: 640, looks_per_second: 5.0, face_confidence: 0.7, lost_seconds: 1.5, expressions: true, expressions_per_second: 2.0,
      smallest_face: 40, affect_seconds: 1.0, max_faces: null, cluster_faces: 3, cluster_radius: 2.5, cluster_affect: 0.6,
      cluster_share: 0.12, smoothing_seconds: 0.5, sound_seconds: 2.0, sound_weight: 0.5, least_evidence: 0.3, fused_on: 0.7,
      fused_off: 0.6, dark_level: 20.0, noisy_dbfs: -35.0, frozen_seconds: 30.0}
    page: null
    clips: null
- origin: config/device-with-worker.yaml
  text: |
    # A device that asks a worker about the sounds that it is unsure of. docs/second-opinion.md explains every key.
    # It sends a few seconds of sound through the broker each time, so give the broker an ACL: see mosquitto.acl.

    places:
      hallway:
        microphone: USB Audio

    # With every default, this is just `second_opinion: worker`.
    second_opinion:
      mode: worker
      # With no verdict by then, the device decides alone.
      deadline_seconds: 1
      zones:
        # Ask only from a score of 0.2, and alert without asking from 0.8.
        gunshot: {low: 0.2, high: 0.8}
        # Never send sound on this label's account.
        baby_crying: off

    mqtt:
      host: broker.local
      username: edgeguard
      password_file: /etc/edgeguard/mqtt-password
  expected:
    places:
    - name: hallway
      microphone: &id004 {kind: device, source: USB Audio, display_name: USB Audio, zeros_are_deafness: true}
      sounds: *id001
      camera: null
      slug: hallway
    sounds: *id001
    mqtt: {host: broker.local, port: 1883, username: edgeguard, password: null, password_file: /etc/edgeguard/mqtt-password,
      tls: false, ca_file: null, cert_file: null, key_file: null}
    home_assistant: {discovery_prefix: homeassistant, status_topic: homeassistant/status, mute_minutes: 30.0}
    state_dir: /var/lib/edgeguard
    device_id: null
    second_opinion:
      mode: worker
      deadline_seconds: 1.0
      topology: cascade
      zones:
        gunshot: {low: 0.2, high: 0.8}
        baby_crying: {low: 1.0, high: 0.0}
    worker: *id002
    camera: *id003
    page: null
    clips: null
- origin: config/edgeguard.yaml
  text: |
    # Every key is optional. docs/configuration.md explains them all.
    # After a change, run: edgeguard check -c edgeguard.yaml

    places:
      hallway:
        # Part of a name that `edgeguard check` lists. Leave it out for the default microphone.
        microphone: USB Audio

    sounds:
      # On by default: smoke_alarm, co_alarm, glass_breaking, gunshot, scream, siren, baby_crying.
      # Off by default: dog_bark, car_horn, chainsaw, cough, sneeze, loud_noise.
      dog_bark: on
      # Every threshold starts at 0.5. Higher gives fewer false alerts, and more misses.
      glass_breaking: {threshold: 0.6}

    # The status page, at http://127.0.0.1:8130. docs/page.md says how to reach it from a phone.
    # page: on
    # Keeps ten seconds of sound around each alert, for a week.
    # clips: on

    mqtt:
      host: localhost
      username: edgeguard
      password_file: /etc/edgeguard/mqtt-password
  expected:
    places:
    - &id009
      name: hallway
      microphone: *id004
      sounds: &id005
        smoke_alarm: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        co_alarm: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        glass_breaking: {enabled: true, threshold: 0.6, level_dbfs: -15.0}
        gunshot: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        scream: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        siren: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        baby_crying: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        dog_bark: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        car_horn: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        chainsaw: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        cough: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        sneeze: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        loud_noise: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        overcrowding: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        emotion_cluster: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        fused_alert: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
      camera: null
      slug: hallway
    sounds: *id005
    mqtt: &id010 {host: localhost, port: 1883, username: edgeguard, password: null, password_file: /etc/edgeguard/mqtt-password,
      tls: false, ca_file: null, cert_file: null, key_file: null}
    home_assistant: {discovery_prefix: homeassistant, status_topic: homeassistant/status, mute_minutes: 30.0}
    state_dir: /var/lib/edgeguard
    device_id: null
    second_opinion: *id006
    worker: *id002
    camera: *id003
    page: null
    clips: null
- origin: config/several-places.yaml
  text: |
    # A microphone and two cameras, one of which is only listened to. Alerts are sent over TLS.

    places:
      Nursery:
        microphone: USB Audio
        sounds:
          baby_crying: {threshold: 0.4}
      Porch:
        microphone: rtsp://viewer:password@porch.local/stream
        # This needs the extra `camera`. Read docs/camera.md first.
        camera:
          source: rtsp://viewer:password@porch.local/substream
          max_faces: 8
        sounds:
          baby_crying: off
          siren: off
      Garage:
        microphone:
          source: rtsp://viewer:password@garage.local/stream
          # This camera sends exact zeros whenever it is quiet, which would pass for a dead microphone.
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
  expected:
    places:
    - name: Nursery
      microphone: *id004
      sounds:
        smoke_alarm: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        co_alarm: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        glass_breaking: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        gunshot: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        scream: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        siren: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        baby_crying: {enabled: true, threshold: 0.4, level_dbfs: -15.0}
        dog_bark: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        car_horn: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        chainsaw: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        cough: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        sneeze: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        loud_noise: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        overcrowding: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        emotion_cluster: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        fused_alert: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
      camera: null
      slug: nursery
    - name: Porch
      microphone: {kind: stream, source: 'rtsp://viewer:password@porch.local/stream', display_name: 'rtsp://porch.local',
        zeros_are_deafness: true}
      sounds:
        smoke_alarm: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        co_alarm: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        glass_breaking: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        gunshot: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        scream: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        siren: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        baby_crying: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        dog_bark: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        car_horn: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        chainsaw: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        cough: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        sneeze: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        loud_noise: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        overcrowding: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        emotion_cluster: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        fused_alert: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
      camera:
        kind: stream
        source: rtsp://viewer:password@porch.local/substream
        display_name: rtsp://porch.local
        settings: {size: 640, looks_per_second: 5.0, face_confidence: 0.7, lost_seconds: 1.5, expressions: true, expressions_per_second: 2.0,
          smallest_face: 40, affect_seconds: 1.0, max_faces: 8, cluster_faces: 3, cluster_radius: 2.5, cluster_affect: 0.6,
          cluster_share: 0.12, smoothing_seconds: 0.5, sound_seconds: 2.0, sound_weight: 0.5, least_evidence: 0.3, fused_on: 0.7,
          fused_off: 0.6, dark_level: 20.0, noisy_dbfs: -35.0, frozen_seconds: 30.0}
      slug: porch
    - name: Garage
      microphone: {kind: stream, source: 'rtsp://viewer:password@garage.local/stream', display_name: 'rtsp://garage.local',
        zeros_are_deafness: false}
      sounds:
        smoke_alarm: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        co_alarm: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        glass_breaking: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        gunshot: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        scream: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        siren: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        baby_crying: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        dog_bark: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        car_horn: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        chainsaw: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        cough: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        sneeze: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        loud_noise: {enabled: true, threshold: 0.5, level_dbfs: -20.0}
        overcrowding: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        emotion_cluster: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        fused_alert: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
      camera: null
      slug: garage
    sounds: *id001
    mqtt: {host: broker.local, port: 8883, username: edgeguard, password: null, password_file: /etc/edgeguard/mqtt-password,
      tls: true, ca_file: /etc/edgeguard/ca.pem, cert_file: null, key_file: null}
    home_assistant: {discovery_prefix: homeassistant, status_topic: homeassistant/status, mute_minutes: 60.0}
    state_dir: /var/lib/edgeguard
    device_id: null
    second_opinion: *id006
    worker: *id002
    camera: *id003
    page: null
    clips: null
- origin: config/worker.yaml
  text: |
    # For `edgeguard worker`. docs/second-opinion.md explains every key.
    # After a change, run: edgeguard check --worker -c worker.yaml

    mqtt:
      host: broker.local
      username: edgeguard-worker
      password_file: /etc/edgeguard/worker-mqtt-password

    # All of this section is optional.
    worker:
      # For each broker user. A place asks about once a second at most.
      requests_per_second: 10
      # Another captioner than the built-in one:
      # captioner: /opt/conette/bin/python /opt/conette/conette_captioner.py
  expected:
    places:
    - *id007
    sounds: *id001
    mqtt: {host: broker.local, port: 1883, username: edgeguard-worker, password: null, password_file: /etc/edgeguard/worker-mqtt-password,
      tls: false, ca_file: null, cert_file: null, key_file: null}
    home_assistant: {discovery_prefix: homeassistant, status_topic: homeassistant/status, mute_minutes: 30.0}
    state_dir: /var/lib/edgeguard
    device_id: null
    second_opinion: *id006
    worker: *id002
    camera: *id003
    page: null
    clips: null
- origin: README.md example 1
  text: |
    places:
      hallway:
        microphone: USB Audio
      porch:
        microphone: rtsp://camera.local/stream
    sounds:
      dog_bark: on
    mqtt: {host: localhost}
    page: on
  expected:
    places:
    - name: hallway
      microphone: *id004
      sounds: &id008
        smoke_alarm: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        co_alarm: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        glass_breaking: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        gunshot: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        scream: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        siren: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        baby_crying: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        dog_bark: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        car_horn: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        chainsaw: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        cough: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        sneeze: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        loud_noise: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        overcrowding: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        emotion_cluster: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        fused_alert: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
      camera: null
      slug: hallway
    - name: porch
      microphone: {kind: stream, source: 'rtsp://camera.local/stream', display_name: 'rtsp://camera.local', zeros_are_deafness: true}
      sounds: *id008
      camera: null
      slug: porch
    sounds: *id008
    mqtt: {host: localhost, port: 1883, username: null, password: null, password_file: null, tls: false, ca_file: null,
      cert_file: null, key_file: null}
    home_assistant: {discovery_prefix: homeassistant, status_topic: homeassistant/status, mute_minutes: 30.0}
    state_dir: /var/lib/edgeguard
    device_id: null
    second_opinion: *id006
    worker: *id002
    camera: *id003
    page: &id014 {port: 8130, address: 127.0.0.1, password: null, password_file: null, host_name: null}
    clips: null
- origin: docs/camera.md example 1
  text: |
    places:
      hall:
        microphone: USB Audio
        camera: {source: picamera2, max_faces: 20}
      yard:
        camera: rtsp://viewer:password@yard.local/substream
  expected:
    places:
    - name: hall
      microphone: *id004
      sounds: *id001
      camera:
        kind: picamera2
        source: '0'
        display_name: picamera2
        settings: {size: 640, looks_per_second: 5.0, face_confidence: 0.7, lost_seconds: 1.5, expressions: true, expressions_per_second: 2.0,
          smallest_face: 40, affect_seconds: 1.0, max_faces: 20, cluster_faces: 3, cluster_radius: 2.5, cluster_affect: 0.6,
          cluster_share: 0.12, smoothing_seconds: 0.5, sound_seconds: 2.0, sound_weight: 0.5, least_evidence: 0.3, fused_on: 0.7,
          fused_off: 0.6, dark_level: 20.0, noisy_dbfs: -35.0, frozen_seconds: 30.0}
      slug: hall
    - name: yard
      microphone: null
      sounds: *id001
      camera:
        kind: stream
        source: rtsp://viewer:password@yard.local/substream
        display_name: rtsp://yard.local
        settings: *id003
      slug: yard
    sounds: *id001
    mqtt: null
    home_assistant: {discovery_prefix: homeassistant, status_topic: homeassistant/status, mute_minutes: 30.0}
    state_dir: /var/lib/edgeguard
    device_id: null
    second_opinion: *id006
    worker: *id002
    camera: *id003
    page: null
    clips: null
- origin: docs/commands.md inline second_opinion
  text: |
    second_opinion: local
  expected:
    places:
    - *id007
    sounds: *id001
    mqtt: null
    home_assistant: {discovery_prefix: homeassistant, status_topic: homeassistant/status, mute_minutes: 30.0}
    state_dir: /var/lib/edgeguard
    device_id: null
    second_opinion:
      mode: local
      deadline_seconds: 1.0
      topology: cascade
      zones: {}
    worker: *id002
    camera: *id003
    page: null
    clips: null
- origin: docs/configuration.md example 1
  text: |
    places:
      hallway:
        microphone: USB Audio
      porch:
        microphone: rtsp://viewer:password@camera.local/stream
        sounds: {baby_crying: off}
    sounds:
      glass_breaking: {threshold: 0.6}
      dog_bark: on
    mqtt: {host: localhost, username: edgeguard, password_file: /etc/edgeguard/mqtt-password}
  expected:
    places:
    - *id009
    - name: porch
      microphone: {kind: stream, source: 'rtsp://viewer:password@camera.local/stream', display_name: 'rtsp://camera.local',
        zeros_are_deafness: true}
      sounds:
        smoke_alarm: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        co_alarm: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        glass_breaking: {enabled: true, threshold: 0.6, level_dbfs: -15.0}
        gunshot: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        scream: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        siren: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        baby_crying: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        dog_bark: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        car_horn: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        chainsaw: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        cough: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        sneeze: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        loud_noise: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        overcrowding: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        emotion_cluster: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        fused_alert: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
      camera: null
      slug: porch
    sounds: *id005
    mqtt: *id010
    home_assistant: {discovery_prefix: homeassistant, status_topic: homeassistant/status, mute_minutes: 30.0}
    state_dir: /var/lib/edgeguard
    device_id: null
    second_opinion: *id006
    worker: *id002
    camera: *id003
    page: null
    clips: null
- origin: docs/configuration.md inline mqtt
  text: |
    mqtt: off
  expected: *id011
- origin: docs/configuration.md inline home_assistant
  text: |
    home_assistant: off
  expected:
    places:
    - *id007
    sounds: *id001
    mqtt: null
    home_assistant: null
    state_dir: /var/lib/edgeguard
    device_id: null
    second_opinion: *id006
    worker: *id002
    camera: *id003
    page: null
    clips: null
- origin: docs/evaluate.md example 1
  text: |
    sounds:
      smoke_alarm: {threshold: 0.5}  # kept: a smoke or CO alarm's threshold is never raised
      glass_breaking: {threshold: 0.7}  # was 0.5: misses 1 -> 1 of 14, false alerts 6 -> 0
      siren: {threshold: 0.5}  # kept: a change takes 10 recordings of it, not 2
  expected:
    places:
    - name: raspberrypi
      microphone: *id012
      sounds: &id013
        smoke_alarm: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        co_alarm: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        glass_breaking: {enabled: true, threshold: 0.7, level_dbfs: -15.0}
        gunshot: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        scream: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        siren: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        baby_crying: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        dog_bark: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        car_horn: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        chainsaw: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        cough: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        sneeze: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        loud_noise: {enabled: false, threshold: 0.5, level_dbfs: -15.0}
        overcrowding: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        emotion_cluster: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
        fused_alert: {enabled: true, threshold: 0.5, level_dbfs: -15.0}
      camera: null
      slug: raspberrypi
    sounds: *id013
    mqtt: null
    home_assistant: {discovery_prefix: homeassistant, status_topic: homeassistant/status, mute_minutes: 30.0}
    state_dir: /var/lib/edgeguard
    device_id: null
    second_opinion: *id006
    worker: *id002
    camera: *id003
    page: null
    clips: null
- origin: docs/page.md example 1
  text: |
    page: on
  expected:
    places:
    - *id007
    sounds: *id001
    mqtt: null
    home_assistant: {discovery_prefix: homeassistant, status_topic: homeassistant/status, mute_minutes: 30.0}
    state_dir: /var/lib/edgeguard
    device_id: null
    second_opinion: *id006
    worker: *id002
    camera: *id003
    page: *id014
    clips: null
- origin: docs/page.md example 2
  text: |
    page: {address: 0.0.0.0, password: choose a long one}
  expected:
    places:
    - *id007
    sounds: *id001
    mqtt: null
    home_assistant: {discovery_prefix: homeassistant, status_topic: homeassistant/status, mute_minutes: 30.0}
    state_dir: /var/lib/edgeguard
    device_id: null
    second_opinion: *id006
    worker: *id002
    camera: *id003
    page: {port: 8130, address: 0.0.0.0, password: choose a long one, password_file: null, host_name: null}
    clips: null
- origin: docs/page.md example 3
  text: |
    clips: {keep_days: 7, max_megabytes: 100}    # or just: on
  expected:
    places:
    - *id007
    sounds: *id001
    mqtt: null
    home_assistant: {discovery_prefix: homeassistant, status_topic: homeassistant/status, mute_minutes: 30.0}
    state_dir: /var/lib/edgeguard
    device_id: null
    second_opinion: *id006
    worker: *id002
    camera: *id003
    page: null
    clips: {keep_days: 7.0, max_megabytes: 100.0}
- origin: docs/second-opinion.md example 1
  text: |
    second_opinion:
      mode: local
      deadline_seconds: 1.5
      zones:
        gunshot: {low: 0.2, high: 0.8}
        smoke_alarm: {low: 0.45}
        baby_crying: off
    worker:
      rule: dempster_shafer
      profile: strict
  expected:
    places:
    - *id007
    sounds: *id001
    mqtt: null
    home_assistant: {discovery_prefix: homeassistant, status_topic: homeassistant/status, mute_minutes: 30.0}
    state_dir: /var/lib/edgeguard
    device_id: null
    second_opinion:
      mode: local
      deadline_seconds: 1.5
      topology: cascade
      zones:
        gunshot: {low: 0.2, high: 0.8}
        smoke_alarm: {low: 0.45, high: 1.0}
        baby_crying: {low: 1.0, high: 0.0}
    worker:
      rule: dempster_shafer
      profile: strict
      lexicon: null
      captioner: []
      requests_per_second: 10.0
    camera: *id003
    page: null
    clips: null
