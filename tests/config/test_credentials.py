from pathlib import Path

import pytest

from edgeguard.config.credentials import get_device_id, read_mqtt_password
from edgeguard.config.schema import Config, MqttConfig
from edgeguard.errors import ConfigError


def test_device_id_is_stable_and_differs_by_state_directory():
    first, repeated, second = (get_device_id(Config(state_dir=Path(directory))) for directory in ("/a", "/a", "/b"))
    assert first == repeated != second
    assert get_device_id(Config(device_id="mine")) == "mine"


def test_state_directory_defaults_to_first_systemd_directory(monkeypatch):
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/edgeguard:/var/lib/other")
    assert Config().state_dir == Path("/var/lib/edgeguard")


@pytest.mark.parametrize("content", [b" p w ", b" p w \n", b" p w \r\n", b"\xef\xbb\xbf p w \n\n"])
def test_password_file_is_stripped_of_line_ending_only(tmp_path, content):
    (tmp_path / "password").write_bytes(content)
    assert read_mqtt_password(MqttConfig(password_file=tmp_path / "password")) == " p w "


def test_credential_overrides_unreadable_password_file(tmp_path, monkeypatch):
    mqtt = MqttConfig(password_file=tmp_path / "unreadable")
    with pytest.raises(ConfigError, match="unreadable"):
        read_mqtt_password(mqtt)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    (tmp_path / "mqtt-password").write_text("secret\n")
    assert read_mqtt_password(mqtt) == "secret"


def test_empty_credential_does_not_override_config_password(tmp_path, monkeypatch):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    (tmp_path / "mqtt-password").write_text("\n")
    assert read_mqtt_password(MqttConfig(password="inline")) == "inline"
