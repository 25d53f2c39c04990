blueprint:
  name: "edgeguard: notify a phone"
  description: >-
    Sends every alert of every place to a phone, and tells it when a place cannot hear. Only critical alerts (by
    default, smoke and CO alarms) and test alerts override Do Not Disturb.
  domain: automation
  homeassistant:
    min_version: 2024.10.0
  input:
    notify_action:
      name: Phone
      description: Its notify action, such as `notify.mobile_app_my_phone`. For several phones, use a notify group.
      selector:
        text:
    fault_sensors:
      name: Fault sensors
      description: The "Cannot hear" sensor of each place. You may add "Cannot see".
      selector:
        entity:
          multiple: true
          filter: {integration: mqtt, domain: binary_sensor, device_class: problem}

mode: parallel
max: 200

variables:
  fault_sensors: !input fault_sensors

triggers:
  # The topic covers every place. A state trigger on the event entity would also fire when a device comes back.
  - id: alert
    trigger: mqtt
    topic: edgeguard/+/alert
    qos: 1
  # Not `for:`, which would restart at each change between `on` and `unavailable`.
  - id: fault
    trigger: state
    entity_id: !input fault_sensors
    not_from: ["on", unavailable]
    to: ["on", unavailable]
  # For a device that was lost while Home Assistant was down.
  - id: reminder
    trigger: homeassistant
    event: start
  - id: reminder
    trigger: time_pattern
    hours: "/6"

actions:
  - choose:
      - conditions: {condition: trigger, id: alert}
        sequence:
          # A device with edgeguard 0.1.0 sends no priority, title or place_name.
          - variables:
              alert: "{{ trigger.payload_json }}"
              priority: >-
                {{ 'critical' if alert.test or alert.label in ['smoke_alarm', 'co_alarm']
                   else alert.get('priority', 'high') }}
          - action: !input notify_action
            data:
              title: >-
                {{ alert.get('place_name') or alert.place | replace('_', ' ') | capitalize }}:
                {{ alert.get('title') or alert.label | replace('_', ' ') | capitalize }}
              message: >-
                {{ 'Delayed. ' if alert.late else '' }}Detected
                {{ (alert.time | as_datetime | as_local).strftime('on %A at %H:%M') }}.
              data:
                # An alert that is delivered twice replaces itself.
                tag: "edgeguard-{{ alert.id }}"
                # For an iPhone.
                push: >-
                  {{ {'sound': {'name': 'default', 'critical': 1, 'volume': 1.0}} if priority == 'critical'
                     else {'interruption-level': 'time-sensitive' if priority == 'high' else 'active'} }}
                # For Android, where `priority` and `ttl` only make the delivery immediate.
                channel: "{{ 'alarm_stream' if priority == 'critical' else 'edgeguard ' ~ priority }}"
                importance: "{{ 'default' if priority == 'normal' else 'high' }}"
                priority: high
                ttl: 0
          # Keep this last. It tells edgeguard that the notification was sent, so that the alert is not redelivered.
          - action: mqtt.publish
            data:
              topic: "edgeguard/{{ alert.place }}/set/ack"
              payload: "{{ alert.id }}"
              qos: 1
    default:
      - variables:
          sensors: "{{ [trigger.entity_id] if trigger.id == 'fault' else fault_sensors }}"
      # The waits cover a restart of the daemon or the broker. edgeguard takes up to 40 s to report a fault, and the
      # broker up to 23 s to report a lost device, so either is notified within a minute.
      - wait_template: "{{ sensors | reject('is_state', 'off') | list | count == 0 }}"
        timeout: {seconds: 15}
      - if: "{{ not wait.completed and sensors | select('is_state', 'on') | list | count == 0 }}"
        then:
          - wait_template: "{{ sensors | reject('is_state', 'off') | list | count == 0 }}"
            timeout: {seconds: 15}
      - condition: template
        value_template: "{{ sensors | reject('is_state', 'off') | list | count > 0 }}"
      - repeat:
          for_each: "{{ sensors | reject('is_state', 'off') | list }}"
          sequence:
            - action: !input notify_action
              continue_on_error: true
              data:
                title: "{{ state_attr(repeat.item, 'friendly_name') or repeat.item }}"
                message: >-
                  edgeguard would miss an alarm:
                  {{ state_attr(repeat.item, 'problem') or 'the device or the broker does not answer.' }}
                data:
                  tag: "edgeguard-{{ repeat.item }}"
                  push: {interruption-level: time-sensitive}
                  channel: edgeguard high
                  importance: high
                  priority: high
                  ttl: 0
      - condition: trigger
        id: fault
      - wait_template: "{{ is_state(trigger.entity_id, 'off') }}"
        timeout: {days: 7}
        continue_on_timeout: false
      - action: !input notify_action
        data:
          title: "{{ device_attr(trigger.entity_id, 'name') }}: Working again"
          message: The fault is over.
          data:
            tag: "edgeguard-{{ trigger.entity_id }}"
            push: {interruption-level: passive}
            channel: edgeguard normal
