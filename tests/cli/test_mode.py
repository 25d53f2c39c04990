import socket
import stat

import pytest

from edgeguard.cli import mode, mute
from edgeguard.cli.parser import build_parser
from edgeguard.daemon.control_client import SOCKET_NAME, ControlError, DaemonNotRunningError, open_socket_path
from edgeguard.errors import ConfigError
from tools.testing.audio import ONLY_LOUD_NOISE

PLACES = "places: {Living Room: {microphone: hall}, attic: {microphone: attic}}\n"


@pytest.fixture
def harness(daemon_harness):
    """Its state_dir is too long for a socket address."""
    daemon_harness.broker_port, daemon_harness.state_dir = None, daemon_harness.state_dir / ("x" * 120)
    daemon_harness.write_config(PLACES)
    return daemon_harness


@pytest.fixture
def run_command(harness, capsys):
    def run_arguments(*arguments):
        namespace = build_parser().parse_args([*arguments, "-c", str(harness.config_path)])
        assert {"mode": mode, "mute": mute}[namespace.command].main(namespace) == 0
        return capsys.readouterr()

    return run_arguments


def test_mode_is_shared_between_running_and_stopped_daemon(harness, run_command):
    assert run_command("mode").out == "home\n" and not harness.state_dir.exists()
    assert "No daemon is running" in run_command("mode", "Away").err
    harness.start(PLACES + ONLY_LOUD_NOISE.replace("loud_noise: on", "loud_noise: {modes: night}"))
    assert run_command("mode") == ("away\n", "")
    assert run_command("mode", "night") == ("night\n", "")
    assert harness.trigger_alert().label == "loud_noise"
    harness.stop()
    assert run_command("mode").out == "night\n"


def test_mute_applies_to_named_places_or_to_all(harness, run_command):
    harness.start(PLACES + ONLY_LOUD_NOISE)
    assert run_command("mute", "--minutes", "5").out.count("muted until") == 2
    assert run_command("mute", "living room", "--off").out == "Living Room: not muted\n"
    assert harness.trigger_alert().place == "living_room"
    with pytest.raises(ControlError, match="Choose from living_room, attic"):
        run_command("mute", "cellar")


@pytest.mark.parametrize(
    ("arguments", "error_type"),
    [
        (["mode", "vacation"], ConfigError),
        (["mute", "--minutes", "nan"], ConfigError),
        (["mute", "--minutes", "0"], ConfigError),
        (["mute"], DaemonNotRunningError),
    ],
)
def test_invalid_command_is_refused(run_command, arguments, error_type):
    with pytest.raises(error_type):
        run_command(*arguments)


def test_commands_need_no_variable_that_only_the_service_has(harness, run_command, monkeypatch):
    monkeypatch.setenv("MICROPHONE", "hall")
    harness.start("places: {hall: {microphone: '${MICROPHONE}'}}\n")
    monkeypatch.delenv("MICROPHONE")
    assert run_command("mode", "away").out == "away\n" and "muted until" in run_command("mute").out


def test_socket_is_private_and_survives_invalid_requests(harness, run_command):
    harness.start(PLACES)
    assert stat.S_IMODE((harness.state_dir / SOCKET_NAME).stat().st_mode) == 0o600
    for request in (b"\xff\n", b"[" * 5000 + b"\n", b'{"name": "mode", "arguments": {"mode": 1}}\n'):
        with socket.socket(socket.AF_UNIX) as client, open_socket_path(harness.state_dir, SOCKET_NAME) as path:
            client.connect(path)
            client.sendall(request)
            assert b"The request is invalid" in client.recv(1000)
    assert run_command("mode").out == "home\n"
    harness.stop()
    assert not (harness.state_dir / SOCKET_NAME).exists()
