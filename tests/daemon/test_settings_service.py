from edgeguard.schemas.commands import ChangeRule, Mute, RaiseTest
from edgeguard.sources.synthetic import synthesize_smoke_alarm
from tests.support.daemon import HALL_CONFIG
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst
from tools.testing.polling import wait_until


def execute_command(harness, command):
    """Commands run in order, so the test alert shows that `command` has taken effect."""
    for next_command in (command, RaiseTest()):
        harness.daemon.submit_command("hall", next_command, origin="test")
    wait_until(lambda: harness.console.ends)


def test_mute_without_mqtt_spares_only_smoke_alarm(daemon_harness):
    daemon_harness.broker_port = None
    daemon_harness.start(HALL_CONFIG + ONLY_LOUD_NOISE.replace("smoke_alarm: off", "smoke_alarm: on"))
    execute_command(daemon_harness, Mute(True))
    assert (
        daemon_harness.trigger_alert(samples=build_scene(1, generate_noise_burst(), 1, synthesize_smoke_alarm())).label
        == "smoke_alarm"
    )


def test_override_without_mqtt_survives_restart(daemon_harness):
    config = HALL_CONFIG + ONLY_LOUD_NOISE.replace("loud_noise: on", "loud_noise: off")
    daemon_harness.broker_port = None
    daemon_harness.start(config)
    execute_command(daemon_harness, ChangeRule("loud_noise", "enabled", True))
    daemon_harness.stop()
    daemon_harness.start(config)
    assert daemon_harness.trigger_alert().label == "loud_noise"


def test_override_of_smoke_alarm_that_bypasses_mqtt_parser_has_no_effect(daemon_harness):
    daemon_harness.broker_port = None
    daemon_harness.start(HALL_CONFIG)
    execute_command(daemon_harness, ChangeRule("smoke_alarm", "enabled", False))
    assert daemon_harness.trigger_alert(samples=build_scene(1, synthesize_smoke_alarm())).label == "smoke_alarm"
