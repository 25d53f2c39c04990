blueprint:
  name: "edgeguard: flash the lights"
  description: >-
    Flashes lights 15 times for an alert, and for as long as a smoke or CO alarm sounds. The lights end on. A late
    alert flashes nothing.
  domain: automation
  homeassistant:
    min_version: 2024.10.0
  input:
    lights:
      name: Lights
      selector:
        target:
          entity: {domain: light}
    min_priority:
      name: Minimum priority
      description: Smoke, CO and test alerts always flash the lights.
      default: high
      selector:
        select:
          options: [normal, high, critical]

# Parallel runs would add up to a fast flicker.
mode: restart

variables:
  min_priority: !input min_priority
  priorities: [normal, high, critical]

triggers:
  - trigger: mqtt
    topic: edgeguard/+/alert
    qos: 1

conditions:
  - condition: template
    value_template: >-
      {% set alert = trigger.payload_json %}
      {{ not alert.late and (alert.test or alert.label in ['smoke_alarm', 'co_alarm']
         or priorities.index(alert.get('priority', 'high')) >= priorities.index(min_priority)) }}

actions:
  - repeat:
      sequence:
        - action: light.turn_off
          target: !input lights
          data: {transition: 0}
          continue_on_error: true
        - delay: 1
        - action: light.turn_on
          target: !input lights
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
