"""The files that compose.yaml mounts, with a real Mosquitto. tools/system_tests/container.py builds the image."""

import getpass
import os
import re
from pathlib import Path

import pytest
import yaml

from edgeguard.config.loader import load_config
from edgeguard.config.schema import MqttConfig
from edgeguard.errors import BrokerError
from edgeguard.mqtt.probe import probe_broker
from edgeguard.mqtt.session import Endpoint
from tools.testing.polling import find_free_port, is_listening, wait_until
from tools.testing.process import CapturedProcess

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]


def get_environment(service):
    """Return the service's variables, for a .env file in which each variable's value is its name."""
    return {name: re.match(r"\$\{(\w+):", value)[1] for name, value in SERVICES[service]["environment"].items()}


@pytest.mark.parametrize("service", SERVICES.values(), ids=SERVICES)
def test_service_is_unprivileged_and_published_only_on_loopback(service):
    assert service["read_only"] and service["cap_drop"] == ["ALL"]
    assert all(port.startswith("${BIND_ADDRESS:-127.0.0.1}:") for port in service["ports"])
    assert all((ROOT / volume.split(":")[0]).exists() for volume in service["volumes"] if volume.startswith("./"))


def test_broker_accepts_the_login_of_each_service_and_no_other(tmp_path, monkeypatch, exit_stack):
    port = find_free_port()
    host_values = {
        "/tmp/": f"{tmp_path}/",
        "/mosquitto/mosquitto.acl": f"{ROOT}/config/mosquitto.acl",
        "/mosquitto/config/": f"{tmp_path}/",
        "/mosquitto/data/": f"{tmp_path}/",
        "listener 1883": f"user {getpass.getuser()}\nlistener {port} 127.0.0.1",
    }
    for file in (ROOT / "container/mosquitto").iterdir():
        text = re.sub("|".join(host_values), lambda match: host_values[match[0]], file.read_text())
        (tmp_path / file.name).write_text(text)
    environment = get_environment("mosquitto") | {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
    exit_stack.callback(CapturedProcess(["sh", tmp_path / "start.sh"], environment).stop)
    wait_until(lambda: is_listening(port))

    def connect_client(username, password):
        return probe_broker(Endpoint.from_config(MqttConfig("127.0.0.1", port, username, password)))

    for service in ("edgeguard", "worker"):
        for name, value in get_environment(service).items():
            monkeypatch.setenv(name, value)
        config = load_config(ROOT / f"container/config/{service}.yaml")
        assert config.mqtt.host in SERVICES and config.page.password == "WEB_PASSWORD"
        assert connect_client(config.mqtt.username, config.mqtt.password)
    assert connect_client("homeassistant", "HOME_ASSISTANT_PASSWORD")
    for login in [(None, None), ("edgeguard", "WORKER_PASSWORD")]:
        with pytest.raises(BrokerError):
            connect_client(*login)
