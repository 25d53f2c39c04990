"""`/metrics`, `/healthz` and `edgeguard status` of a real daemon and worker, with Mosquitto and Prometheus."""

import base64
import json
import re
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from edgeguard.cli import status
from edgeguard.cli.parser import build_parser
from edgeguard.config.loader import load_config
from edgeguard.daemon.control_client import DaemonNotRunningError
from edgeguard.daemon.monitoring_endpoints import start_worker_monitoring
from edgeguard.errors import SourceError
from edgeguard.monitoring.probes import WorkerProbe
from tests.support.daemon import HALL_CONFIG
from tests.support.verifier import FakeClassifier, encode_scores_as_audio, make_fake_verifier, run_worker_thread
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene
from tools.testing.polling import find_free_port, is_listening, wait_until
from tools.testing.prometheus import CONFIG_DIRECTORY, Prometheus

PASSWORD = "hunter2"
GUIDE = Path(__file__).parents[2] / "docs/guides/monitoring.md"


def request_path(port, path, password=None):
    headers = {"Authorization": b"Basic " + base64.b64encode(f":{password}".encode())} if password else {}
    wait_until(lambda: is_listening(port))
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def read_metric(port, name, **labels):
    families = text_string_to_metric_families(request_path(port, "/metrics", PASSWORD)[1])
    samples = (sample for family in families for sample in family.samples)
    return next((sample.value for sample in samples if (sample.name, sample.labels) == (name, labels)), None)


def format_page(port):
    return f"page: {{port: {port}, password: {PASSWORD}}}\n"


@pytest.fixture
def port():
    return find_free_port()


@pytest.fixture
def wait_with_audio(daemon_harness):
    """Like `wait_until`, but keep the hall's microphone from stalling on a slow machine."""

    def play_and_check(condition):
        daemon_harness.play_audio(build_scene(0.1))
        return condition()

    return lambda condition: wait_until(lambda: play_and_check(condition))


@pytest.fixture
def run_status(daemon_harness, capsys):
    def run_main(*flags, config_file=daemon_harness.config_path):
        exit_status = status.main(build_parser().parse_args(["status", "-c", str(config_file), *flags]))
        return exit_status, capsys.readouterr().out

    return run_main


def test_status_works_without_web_ui_and_fails_once_the_daemon_stops(daemon_harness, run_status, wait_with_audio):
    daemon_harness.broker_port = None
    daemon_harness.start()
    wait_with_audio(lambda: run_status()[0] == 0)
    assert "ok   microphone hall: listening" in run_status()[1]
    assert json.loads(run_status("--json")[1])["healthy"] is True
    daemon_harness.stop()
    with pytest.raises(DaemonNotRunningError):
        run_status("--liveness")


def test_one_deaf_place_fails_health_but_not_liveness(daemon_harness, broker, run_status, wait_with_audio, port):
    daemon_harness.play_audio(SourceError("it is unplugged"), "porch")
    daemon_harness.start("places: {hall: {microphone: hall}, porch: {microphone: porch}}\n" + format_page(port))
    wait_until(lambda: "FAIL microphone porch: cannot hear: it is unplugged" in run_status()[1])
    wait_with_audio(lambda: read_metric(port, "edgeguard_hearing", place="hall") == 1)
    assert read_metric(port, "edgeguard_hearing", place="porch") == 0
    assert (run_status()[0], run_status("--liveness")[0]) == (1, 0)
    assert request_path(port, "/healthz") == (503, "unhealthy\n")
    assert request_path(port, "/metrics")[0] == 401


def test_broker_outage_fails_health_until_the_outbox_is_delivered(
    daemon_harness, broker, mqtt_subscriber, run_status, wait_with_audio, port
):
    daemon_harness.start(HALL_CONFIG + ONLY_LOUD_NOISE + format_page(port))
    wait_with_audio(lambda: request_path(port, "/healthz") == (200, "ok\n"))
    assert read_metric(port, "edgeguard_alerts_total", place="hall", label="loud_noise") == 0
    broker.stop()
    wait_until(lambda: request_path(port, "/healthz")[0] == 503)
    daemon_harness.trigger_alert()
    wait_until(lambda: read_metric(port, "edgeguard_outbox_alerts", destination="mqtt") == 1)
    assert run_status()[0] == 1 and "FAIL destination mqtt: cannot deliver" in run_status()[1]
    broker.start(persistent=True)
    daemon_harness.reload_config(HALL_CONFIG + ONLY_LOUD_NOISE + format_page(port) + "clips: on\n")
    wait_until(lambda: read_metric(port, "edgeguard_outbox_alerts", destination="mqtt") == 0)
    assert read_metric(port, "edgeguard_alerts_total", place="hall", label="loud_noise") == 1
    wait_with_audio(lambda: run_status()[0] == 0)


def test_prometheus_scrapes_daemon_and_worker_with_the_shipped_config(
    daemon_harness, broker, mqtt_subscriber, run_status, write_config, exit_stack, tmp_path, port
):
    worker = exit_stack.enter_context(run_worker_thread(broker, make_fake_verifier(0.9)))
    worker_port = find_free_port()
    worker_config_file = write_config(format_page(worker_port))
    exit_stack.enter_context(start_worker_monitoring(load_config(worker_config_file), worker.probe))
    prometheus = Prometheus(tmp_path / "prometheus", [port, worker_port], PASSWORD)
    exit_stack.callback(prometheus.stop)
    daemon_harness.create_classifier = FakeClassifier
    second_opinion = "second_opinion: {mode: worker, deadline_seconds: 5, zones: {gunshot: {low: 0.1, high: 0.9}}}\n"
    daemon_harness.start(HALL_CONFIG + "sounds: {loud_noise: off}\n" + second_opinion + format_page(port))

    def is_verified():
        daemon_harness.play_audio(encode_scores_as_audio(0.01, 0.3, 0.01, 0.01))
        return read_metric(port, "edgeguard_verification_seconds_count", place="hall")

    wait_until(is_verified)
    for expression in (
        'edgeguard_alerts_total{place="hall", label="gunshot"}',
        "histogram_quantile(0.5, edgeguard_inference_seconds_bucket)",
        "edgeguard_verification_seconds_sum",
        "edgeguard_worker_verification_seconds_count",
        "edgeguard_worker_connected",
    ):
        wait_until(lambda expression=expression: any(prometheus.query_values(expression)), expression)
    assert request_path(worker_port, "/healthz")[0] == 200
    assert run_status("--worker", config_file=worker_config_file)[0] == 0

    texts = [request_path(number, "/metrics", PASSWORD)[1] for number in (port, worker_port)]
    for text in texts:
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    names = set(re.findall(r"^# TYPE (edgeguard_\w+)", "".join(texts), re.MULTILINE))
    assert names == set(re.findall(r"^\| `(edgeguard_\w+)`", GUIDE.read_text(), re.MULTILINE))
    rules = (CONFIG_DIRECTORY / "edgeguard-rules.yml").read_text()
    assert {name.removesuffix("_count") for name in re.findall(r"edgeguard_\w+", rules)} <= names


def test_worker_leaves_the_port_of_a_shared_config_to_the_daemon(write_config, run_status, port):
    config_file = write_config("mqtt: {host: localhost}\nsecond_opinion: worker\n" + format_page(port))
    with start_worker_monitoring(load_config(config_file), WorkerProbe()):
        assert run_status("--worker", config_file=config_file)[0] == 1
        assert not is_listening(port)


def test_alerting_rules_pass_their_promtool_tests():
    rule_names = re.findall(r"alert: (\w+)", (CONFIG_DIRECTORY / "edgeguard-rules.yml").read_text())
    test_file = CONFIG_DIRECTORY / "edgeguard-rules-test.yml"
    assert set(rule_names) == set(re.findall(r"alertname: (\w+)", test_file.read_text()))
    assert [name for name in rule_names if f"`{name}`" not in GUIDE.read_text()] == []
    subprocess.run(["promtool", "test", "rules", test_file], check=True)


@pytest.mark.parametrize(("module", "heavy_module"), [("run", "prometheus_client"), ("status", "numpy")])
def test_command_does_not_import_heavy_module(module, heavy_module):
    script = f"import sys, edgeguard.cli.{module}; sys.exit({heavy_module!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
