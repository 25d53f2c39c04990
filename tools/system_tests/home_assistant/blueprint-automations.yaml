# What Home Assistant stores when a user creates an automation from each blueprint.

- id: edgeguard_notify_blueprint
  use_blueprint:
    path: edgeguard/notify.yaml
    input:
      notify_action: notify.mobile_app_my_phone
      fault_sensors: [binary_sensor.hallway_cannot_hear]

- id: edgeguard_lights_blueprint
  use_blueprint:
    path: edgeguard/lights.yaml
    input:
      lights: {entity_id: light.bedroom}
