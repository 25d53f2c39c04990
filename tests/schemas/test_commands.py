import pytest

from edgeguard.errors import CommandError
from edgeguard.schemas.commands import (
    AcknowledgeAlert,
    ChangeRule,
    Mute,
    RaiseTest,
    ResetRule,
    SetMode,
    create_rule_change,
    parse_command,
)
from tests.support.pipeline import REGISTRY


@pytest.mark.parametrize(
    ("path", "payload", "command"),
    [
        ("mute", b"ON", Mute(True)),
        ("ack", b"9f2c41d07be35a68-3", AcknowledgeAlert("9f2c41d07be35a68-3")),
        ("ack", b"9f2c41d07be35a68", AcknowledgeAlert("9f2c41d07be35a68")),
        ("mode", b"Night", SetMode("night")),
        ("siren/reset", b"PRESS", ResetRule("siren")),
        ("test", b"PRESS", RaiseTest()),
        ("siren/enabled", b"off\n", ChangeRule("siren", "enabled", False)),
        ("siren/threshold", b"0.7", ChangeRule("siren", "threshold", 0.7)),
    ],
)
def test_parse_command_with_valid_payload_returns_command(path, payload, command):
    assert parse_command(f"edgeguard/hall/set/{path}", payload, REGISTRY) == ("hall", command)


@pytest.mark.parametrize("payload", [b"", b"nan", b"inf", b"0", b"80", b"\xff", b'{"a":', b"0." + b"5" * 40])
def test_parse_command_with_invalid_threshold_raises(payload):
    with pytest.raises(CommandError):
        parse_command("edgeguard/hall/set/siren/threshold", payload, REGISTRY)


@pytest.mark.parametrize(
    ("label", "key", "value"),
    [
        ("smoke_alarm", "hours", "07:00-08:00"),
        ("unregistered", "enabled", True),
        ("siren", "enabled", 1),
        ("siren", "threshold", True),
        ("siren", "threshold", 80),
        ("siren", "hours", "7-8"),
        ("siren", "priority", "high"),
    ],
)
def test_create_rule_change_with_invalid_input_raises(label, key, value):
    with pytest.raises(CommandError):
        create_rule_change(label, key, value, REGISTRY)
