# Each test has a faulty series, which must fire, and a healthy one with a brief fault, which must not.

rule_files: [edgeguard-rules.yml]

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="edgeguard", instance="faulty"}', values: 1 0x30}
      - {series: 'up{job="edgeguard", instance="healthy"}', values: 1 0 0 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: EdgeguardDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: faulty, job: edgeguard}
            exp_annotations: {summary: edgeguard on faulty does not answer}

  - interval: 1m
    input_series:
      - {series: 'edgeguard_hearing{place="faulty"}', values: 1 0x30}
      - {series: 'edgeguard_hearing{place="healthy"}', values: 0 1x16 0 1x12}
    alert_rule_test:
      - eval_time: 20m
        alertname: EdgeguardCannotHear
        exp_alerts:
          - exp_labels: {severity: critical, place: faulty}
            exp_annotations: {summary: faulty cannot hear}

  - interval: 1m
    input_series:
      - {series: 'edgeguard_delivering{destination="faulty"}', values: 1 0x30}
      - {series: 'edgeguard_delivering{destination="healthy"}', values: 1x18 0 0 1x10}
    alert_rule_test:
      - eval_time: 20m
        alertname: EdgeguardCannotDeliver
        exp_alerts:
          - exp_labels: {severity: critical, destination: faulty}
            exp_annotations: {summary: Alerts cannot be delivered to faulty}

  - interval: 1m
    input_series:
      - {series: 'edgeguard_seeing{place="faulty"}', values: 1 0x30}
      - {series: 'edgeguard_seeing{place="healthy"}', values: 1x17 0 1x12}
    alert_rule_test:
      - eval_time: 20m
        alertname: EdgeguardCannotSee
        exp_alerts:
          - exp_labels: {severity: warning, place: faulty}
            exp_annotations: {summary: The camera of faulty does not work}

  - interval: 1m
    input_series:
      - {series: 'edgeguard_audio_degraded{place="faulty"}', values: 1x30}
      - {series: 'edgeguard_audio_degraded{place="healthy"}', values: 0x10 1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: EdgeguardAudioDegraded
        exp_alerts:
          - exp_labels: {severity: warning, place: faulty}
            exp_annotations: {summary: faulty has degraded audio}

  - interval: 1m
    input_series:
      - {series: 'edgeguard_pipeline_queue_depth{place="faulty"}', values: 32x30}
      - {series: 'edgeguard_pipeline_queue_depth{place="healthy"}', values: 0x19 32 0x10}
    alert_rule_test:
      - eval_time: 20m
        alertname: EdgeguardFallingBehind
        exp_alerts:
          - exp_labels: {severity: warning, place: faulty}
            exp_annotations: {summary: Detection in faulty lags behind its audio}

  - interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="edgeguard", instance="faulty"}', values: 0+60x30}
      - {series: 'process_start_time_seconds{job="edgeguard", instance="healthy"}', values: 0x9 600x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: EdgeguardRestarting
        exp_alerts:
          - exp_labels: {severity: warning, instance: faulty, job: edgeguard}
            exp_annotations: {summary: edgeguard on faulty keeps restarting}

  - interval: 1m
    input_series:
      - {series: 'edgeguard_worker_connected{instance="faulty"}', values: 0x30}
      - {series: 'edgeguard_worker_connected{instance="healthy"}', values: 1x18 0 0 1x10}
    alert_rule_test:
      - eval_time: 20m
        alertname: EdgeguardWorkerDisconnected
        exp_alerts:
          - exp_labels: {severity: warning, instance: faulty}
            exp_annotations: {summary: The worker on faulty receives no requests from its broker}

  - interval: 1m
    input_series:
      - {series: 'edgeguard_worker_timeouts_total{instance="faulty"}', values: 0+1x30}
      - {series: 'edgeguard_worker_timeouts_total{instance="healthy"}', values: 0x9 1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: EdgeguardWorkerOverloaded
        exp_alerts:
          - exp_labels: {severity: warning, instance: faulty}
            exp_annotations: {summary: Requests expire in the queue of the worker on faulty}

  - interval: 1m
    input_series:
      - {series: 'edgeguard_hearing{place="intermittent"}', values: 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1}
    alert_rule_test:
      - eval_time: 20m
        alertname: EdgeguardCannotHear
        exp_alerts:
          - exp_labels: {severity: critical, place: intermittent}
            exp_annotations: {summary: intermittent cannot hear}

  - interval: 1m
    input_series:
      - {series: 'up{job="node"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: EdgeguardNotScraped
        exp_alerts:
          - exp_labels: {severity: critical, job: edgeguard}
            exp_annotations: {summary: Prometheus has no target in the job edgeguard}

  - interval: 1m
    input_series:
      - {series: 'edgeguard_verification_timeouts_total{place="faulty"}', values: 0+1x30}
      - {series: 'edgeguard_verification_errors_total{place="faulty"}', values: 0+1x30}
      - {series: 'edgeguard_verification_seconds_count{place="faulty"}', values: 0+1x30}
      - {series: 'edgeguard_verification_timeouts_total{place="healthy"}', values: 0+1x30}
      - {series: 'edgeguard_verification_errors_total{place="healthy"}', values: 0x30}
      - {series: 'edgeguard_verification_seconds_count{place="healthy"}', values: 0+10x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: EdgeguardVerificationFailing
        exp_alerts:
          - exp_labels: {severity: warning, place: faulty}
            exp_annotations: {summary: faulty decides without a second opinion}
