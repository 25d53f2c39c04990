# Alerting rules for edgeguard's own health. Sound alerts go through its notifications, which are much faster.
# After a change, run: promtool test rules edgeguard-rules-test.yml

groups:
  - name: edgeguard
    rules:
      - alert: EdgeguardDown
        expr: up{job="edgeguard"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "edgeguard on {{ $labels.instance }} does not answer"}

      - alert: EdgeguardNotScraped
        expr: absent(up{job="edgeguard"})
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Prometheus has no target in the job edgeguard"}

      # An average, so that a source that keeps failing and recovering also fires.
      - alert: EdgeguardCannotHear
        expr: avg_over_time(edgeguard_hearing[5m]) < 0.7
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.place }} cannot hear"}

      - alert: EdgeguardCannotDeliver
        expr: edgeguard_delivering == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Alerts cannot be delivered to {{ $labels.destination }}"}

      - alert: EdgeguardCannotSee
        expr: avg_over_time(edgeguard_seeing[5m]) < 0.7
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The camera of {{ $labels.place }} does not work"}

      - alert: EdgeguardAudioDegraded
        expr: edgeguard_audio_degraded == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.place }} has degraded audio"}

      # 8 blocks are 2 s of audio.
      - alert: EdgeguardFallingBehind
        expr: edgeguard_pipeline_queue_depth >= 8
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Detection in {{ $labels.place }} lags behind its audio"}

      - alert: EdgeguardRestarting
        expr: changes(process_start_time_seconds{job="edgeguard"}[30m]) >= 3
        labels: {severity: warning}
        annotations: {summary: "edgeguard on {{ $labels.instance }} keeps restarting"}

      # At least 5 failures, and more failures than results.
      - alert: EdgeguardVerificationFailing
        expr: >
          increase(edgeguard_verification_timeouts_total[30m]) + increase(edgeguard_verification_errors_total[30m])
          > clamp_min(increase(edgeguard_verification_seconds_count[30m]), 4)
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.place }} decides without a second opinion"}

      - alert: EdgeguardWorkerDisconnected
        expr: edgeguard_worker_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The worker on {{ $labels.instance }} receives no requests from its broker"}

      - alert: EdgeguardWorkerOverloaded
        expr: increase(edgeguard_worker_timeouts_total[30m]) > 4
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Requests expire in the queue of the worker on {{ $labels.instance }}"}
