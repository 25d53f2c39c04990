import json
from pathlib import Path

import msgspec
import pytest
import yaml

from addon import start, supervisor
from addon.options import Options, PlaceOptions
from edgeguard import __version__
from edgeguard.config.loader import load_config
from edgeguard.errors import ConfigError
from tests.support.supervisor import TOKEN, run_supervisor

ROOT = Path(__file__).parents[2]
MANIFEST = yaml.safe_load((ROOT / "config.yaml").read_text())
BROKER = {"host": "core-mosquitto", "port": 1883, "username": "addons", "password": "hunter2: '${HOME}' #"}


@pytest.fixture(autouse=True)
def _isolate_supervisor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A relative path, because a socket's address is limited to 107 bytes.
    monkeypatch.setenv("SUPERVISOR_SOCKET", "supervisor.sock")
    monkeypatch.setattr(supervisor, "RETRY_INTERVAL_SECONDS", 0)


@pytest.fixture
def start_addon(tmp_path, monkeypatch):
    def load_generated_config(brokers=(BROKER,), **options):
        (tmp_path / "options.json").write_text(json.dumps(MANIFEST["options"] | options))
        Path("supervisor.sock").unlink(missing_ok=True)
        with run_supervisor(brokers, "supervisor.sock"):
            config_file, environment = start.write_config(tmp_path / "options.json", tmp_path)
        assert "hunter2" not in config_file.read_text()
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        return load_config(config_file)

    return load_generated_config


def test_default_options_wait_for_the_broker_and_enable_ingress(start_addon, capsys):
    config = start_addon(brokers=[None, None, BROKER])
    assert {key: getattr(config.mqtt, key) for key in BROKER} == BROKER
    assert (config.page.port, config.page.ingress_proxy) == (MANIFEST["ingress_port"], "172.30.32.2")
    assert config.places[0].microphone.kind == "device" and config.clips is None
    assert capsys.readouterr().out.count("Start the Mosquitto broker add-on") == 1


def test_options_become_config_values_verbatim(start_addon):
    url = "rtsp://viewer:hunter2@camera.test/stream"
    config = start_addon(
        places=[{"name": "Küche: #1", "microphone": url}, {"name": "off", "camera": url}],
        sounds=["doorbell"],
        notify=["https://hooks.test/hunter2"],
        clips=True,
        web_password="hunter2",
        public_url="http://homeassistant.test:8130",
    )
    kitchen, porch = config.places
    assert (kitchen.name, kitchen.microphone.address) == ("Küche: #1", url)
    assert (porch.name, porch.camera.address, porch.microphone) == ("off", url, None)
    assert config.rules["doorbell"].enabled and config.clips and config.page.password == "hunter2"
    assert config.notify[0].url == "https://hooks.test/hunter2"


def test_user_file_overrides_options_and_the_supervisors_broker(start_addon, write_config):
    write_config("mqtt: off\nsounds:\n  siren: {threshold: 0.7}")
    config = start_addon(brokers=[], sounds=["dog_bark"])
    assert config.mqtt is None and config.places[0].name == "Home"
    assert (config.rules["siren"].threshold, config.rules["dog_bark"].enabled) == (0.7, False)


@pytest.mark.parametrize(
    ("text", "options", "expected_text"),
    [
        ("\nsounds: {siren: {threshold: 80}}", {}, "line 2: sounds.siren.threshold"),
        ("state_dir: /var/lib/edgeguard", {}, "line 1: state_dir is set by the add-on"),
        ("", {"places": [{"name": "Hall"}, {"name": "Hall"}]}, "'Hall' twice"),
    ],
)
def test_invalid_setting_is_named(start_addon, write_config, text, options, expected_text):
    write_config(text)
    with pytest.raises(ConfigError, match=expected_text):
        start_addon(**options)


def test_older_supervisor_is_asked_over_tcp_with_its_token(monkeypatch):
    monkeypatch.delenv("SUPERVISOR_SOCKET")
    with run_supervisor([BROKER]) as (host, port):
        monkeypatch.setattr(supervisor, "TCP_ADDRESS", f"{host}:{port}")
        monkeypatch.setenv("SUPERVISOR_TOKEN", "expired")
        with pytest.raises(ConfigError, match="HTTP 401"):
            supervisor.wait_for_broker()
        monkeypatch.setenv("SUPERVISOR_TOKEN", TOKEN)
        assert supervisor.wait_for_broker().password == BROKER["password"]


def test_manifest_agrees_with_the_package_and_the_options():
    translations = yaml.safe_load((ROOT / "translations/en.yaml").read_text())["configuration"]
    assert MANIFEST["version"] == __version__
    assert list(MANIFEST["schema"]) == list(translations) == [field.name for field in msgspec.structs.fields(Options)]
    assert list(MANIFEST["schema"]["places"][0]) == [field.name for field in msgspec.structs.fields(PlaceOptions)]
