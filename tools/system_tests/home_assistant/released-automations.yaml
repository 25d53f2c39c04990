# The example automations of release 0.1.0. Users have copies of them, which must keep working.

- id: edgeguard_notify
  alias: "edgeguard: tell the phone"
  mode: parallel
  max: 100
  triggers:
    # The topic covers every place. A state trigger on the event entity would also fire when a device comes back.
    - trigger: mqtt
      topic: edgeguard/+/alert
      qos: 1
  actions:
    - action: notify.mobile_app_my_phone
      data:
        title: >-
          {{ trigger.payload_json.label | replace('_', ' ') | upper }}:
          {{ trigger.payload_json.place | replace('_', ' ') }}
        message: >-
          Heard {{ (trigger.payload_json.time | as_datetime | as_local).strftime('on %A at %H:%M') }}.
          {{ 'This alert was held up on its way.' if trigger.payload_json.late else '' }}
        data:
          # An alert that is delivered twice replaces itself.
          tag: "edgeguard-{{ trigger.payload_json.id }}"
          # For an iPhone.
          push:
            sound: {name: default, critical: 1, volume: 1.0}
          # For Android.
          channel: alarm_stream
          priority: high
          ttl: 0
    # Keep this last. It tells edgeguard that the notification was sent, so that the alert is not redelivered.
    - action: mqtt.publish
      data:
        topic: "edgeguard/{{ trigger.payload_json.place }}/set/ack"
        payload: "{{ trigger.payload_json.id }}"
        qos: 1

- id: edgeguard_flash
  alias: "edgeguard: flash the lights"
  mode: restart
  triggers:
    - trigger: mqtt
      topic: edgeguard/+/alert
      qos: 1
  conditions:
    - condition: template
      value_template: "{{ not trigger.payload_json.late }}"
  actions:
    # Fifteen slow flashes, and more for as long as a smoke or CO alarm is heard. The lights end on, to see by.
    - repeat:
        sequence:
          - action: light.turn_off
            target: {entity_id: light.bedroom}
            data: {transition: 0}
            continue_on_error: true
          - delay: 1
          - action: light.turn_on
            target: {entity_id: light.bedroom}
            data: {brightness_pct: 100, transition: 0}
            continue_on_error: true
          - delay: 1
        until:
          - condition: template
            value_template: >-
              {{ repeat.index >= 15 and not states.binary_sensor
                 | selectattr('state', 'eq', 'on')
                 | selectattr('attributes.device_class', 'defined')
                 | selectattr('attributes.device_class', 'in', ['smoke', 'carbon_monoxide'])
                 | list }}

# Make one copy of this for each place, each with an id of its own.
- id: edgeguard_hallway_not_listening
  alias: "edgeguard: warn when the hallway is not listening"
  mode: single
  max_exceeded: silent
  triggers:
    - trigger: state
      entity_id: binary_sensor.hallway_cannot_hear
      from: "off"
    # For a device that was lost while Home Assistant was down.
    - trigger: homeassistant
      event: start
    # A reminder, until it is fixed.
    - trigger: time_pattern
      hours: "/6"
  actions:
    # Not `for:` on the trigger, which would restart at each change between `on` and `unavailable`.
    - wait_template: "{{ is_state('binary_sensor.hallway_cannot_hear', 'off') }}"
      timeout: {minutes: 2}
    - condition: template
      value_template: "{{ not wait.completed }}"
    - action: notify.mobile_app_my_phone
      data:
        title: "NOT LISTENING: hallway"
        message: >-
          edgeguard would miss an alarm:
          {{ state_attr('binary_sensor.hallway_cannot_hear', 'problem') or 'the device or the broker does not answer.' }}
        data:
          tag: edgeguard-hallway-not-listening
          push: {interruption-level: time-sensitive}
          priority: high
          ttl: 0
