"""Short runs of two system tests, and the daemon's memory budget."""

import time
from contextlib import closing

from edgeguard.sources.synthetic import synthesize_smoke_alarm
from tools.system_tests.endurance import is_usage_stable, run_endurance_test
from tools.system_tests.fault_injection.daemon_kills import run_daemon_kills
from tools.system_tests.fault_injection.webhook_outages import run_webhook_outages
from tools.testing.alsa import AlsaMicrophones
from tools.testing.audio import build_scene
from tools.testing.process import list_child_pids, read_resource_usage

MEMORY_BUDGET_MB = 85


def test_daemon_kills_and_broker_restarts_lose_no_alert(tmp_path):
    report = run_daemon_kills(tmp_path, round_count=4)
    assert (report.alert_count, report.lost_start_count, report.lost_end_count) == (40, 0, 0)
    assert report.changed_time_count == 0


def test_daemon_kills_and_webhook_outages_lose_no_alert(tmp_path):
    report = run_webhook_outages(tmp_path, round_count=2)
    assert report.passed and report.alert_count == 20, report


def test_memory_threads_and_descriptors_do_not_grow(tmp_path):
    results = run_endurance_test(tmp_path, hours=1, stage_count=5, steps_per_block=8)
    assert results[-1].alert_count >= 100
    assert is_usage_stable(results), results


def test_daemon_with_one_microphone_stays_within_memory_budget(
    tmp_path, exit_stack, broker, mqtt_subscriber, run_daemon
):
    microphones = exit_stack.enter_context(
        closing(AlsaMicrophones(tmp_path, build_scene(2.0, synthesize_smoke_alarm(), 20.0)))
    )
    daemon = run_daemon(
        f"mqtt: {{host: 127.0.0.1, port: {broker.port}}}\nplaces: {{hall: {{microphone: {microphones.names[0]}}}}}",
        **microphones.environment,
    )
    # By now the models, the outbox, the history and discovery have all run.
    mqtt_subscriber.wait_for_json("edgeguard/hall/alert", label="smoke_alarm")
    mqtt_subscriber.wait_for_json("edgeguard/hall/health", hearing=True)
    pid, samples_mb = daemon.process.pid, []
    for _ in range(8):
        time.sleep(0.25)
        samples_mb.append(
            sum(read_resource_usage(process_id).resident_mb for process_id in (pid, *list_child_pids(pid)))
        )
    assert max(samples_mb) <= MEMORY_BUDGET_MB
