"""Builds the image and the add-on, and runs the services of compose.yaml and the add-on in a new network namespace.

EDGEGUARD_MODELS must name a directory that `edgeguard download --worker --directory DIR` has filled.
"""

import argparse
import base64
import itertools
import json
import os
import secrets
import signal
import subprocess
import tempfile
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any

import yaml

from addon.options import INGRESS_PROXY_ADDRESS
from edgeguard.sources.synthetic import synthesize_room_noise, synthesize_smoke_alarm
from tests.support.supervisor import run_supervisor
from tools.system_tests.container_images import Buildah, ImageContainer
from tools.system_tests.containers import CHECKOUT_DIRECTORY, require_programs
from tools.system_tests.installer.environment import assert_true
from tools.testing.audio import build_scene, write_audio_file
from tools.testing.polling import is_listening, wait_until
from tools.testing.process import CapturedProcess, list_child_pids

USER_ID = 10001
MICROPHONE = "/media/alarm.wav"
CONFIG_FLAGS = ("-c", "/etc/edgeguard/edgeguard.yaml")
PASSWORDS = {f"{name}_PASSWORD": secrets.token_hex(16) for name in ("DEVICE", "WORKER", "HOME_ASSISTANT", "WEB")}


class Site:
    def __init__(self, buildah: Buildah, cleanup: ExitStack, models_directory: Path) -> None:
        self._buildah, self._cleanup = buildah, cleanup
        self.directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        (self.directory / "media").mkdir(mode=0o755)
        samples = build_scene(2, synthesize_smoke_alarm(), synthesize_room_noise(600))
        write_audio_file(self.directory / "media/alarm.wav", samples)
        self._common_volumes = [f"{self.directory}/media:/media:ro", f"{models_directory}:/opt/edgeguard/models:ro"]
        (env_file := self.directory / ".env").write_text(
            "".join(f"{name}={value}\n" for name, value in (PASSWORDS | {"MICROPHONE": MICROPHONE}).items())
        )
        command = ["docker-compose", f"--env-file={env_file}", "config", "--format=json"]
        self._services = json.loads(subprocess.check_output(command, cwd=CHECKOUT_DIRECTORY))["services"]

    def create_container(self, image: str, volumes: list[str], *flags: str) -> ImageContainer:
        container = ImageContainer(self._buildah, image, [*self._common_volumes, *volumes], flags)
        self._cleanup.callback(container.remove)
        return container

    def start_process(self, container: ImageContainer, command: list[str], **environment: str) -> CapturedProcess:
        process = container.start_process(command, environment)
        self._cleanup.callback(stop_process, process)
        return process

    def start_service(self, name: str) -> tuple[ImageContainer, CapturedProcess]:
        """Run a service with the user, the mounts, the variables and the command that Compose resolves for it."""
        service = self._services[name]
        user = service.get("user", str(USER_ID))
        volumes = [self._prepare_volume(volume, int(user.partition(":")[0])) for volume in service["volumes"]]
        flags = [f"--env={key}={value}" for key, value in service["environment"].items()]
        flags += [f"--user={user}"] if "user" in service else []
        container = self.create_container("edgeguard" if "build" in service else name, volumes, *flags)
        command = service.get("entrypoint") or container.config["Entrypoint"] + (
            service.get("command") or container.config["Cmd"]
        )
        return container, self.start_process(container, command)

    def is_healthy(self, container: ImageContainer, name: str = "") -> bool:
        healthcheck = self._services.get(name, {}).get("healthcheck", {})
        command = healthcheck.get("test") or container.config["Healthcheck"]["Test"]
        return container.try_command(command[1:])[0] == 0

    def _prepare_volume(self, volume: dict[str, Any], user_id: int) -> str:
        if volume["type"] == "bind":
            return f"{volume['source']}:{volume['target']}:ro"
        # Docker gives a new volume the owner that its mount point has in the image.
        (source := self.directory / volume["source"]).mkdir(mode=0o700, exist_ok=True)
        os.chown(source, user_id, user_id)
        return f"{source}:{volume['target']}"


def find_command_pid(process: CapturedProcess) -> int:
    """Return the first descendant of `process` that is not buildah."""
    pid = process.process.pid
    while Path(f"/proc/{pid}/cmdline").read_bytes().startswith(b"buildah"):
        [pid] = list_child_pids(pid)
    return pid


def stop_process(process: CapturedProcess) -> int:
    """Signal the command itself, because buildah does not forward SIGTERM."""
    with suppress(OSError, ValueError):
        os.kill(find_command_pid(process), signal.SIGTERM)
    return process.process.wait(30)


def get_user_id(process: CapturedProcess) -> int:
    status = Path(f"/proc/{find_command_pid(process)}/status").read_text()
    return int(status.partition("Uid:")[2].split()[0])


def request_path(path: str, source_address: str = "127.0.0.1", method: str = "GET", **headers: str) -> HTTPResponse:
    with closing(HTTPConnection("127.0.0.1", 8130, source_address=(source_address, 0))) as connection:
        connection.request(method, path, headers={name.replace("_", "-"): value for name, value in headers.items()})
        return connection.getresponse()


def read_mqtt_message(topic: str) -> Any:
    login = ("-u", "homeassistant", "-P", PASSWORDS["HOME_ASSISTANT_PASSWORD"])
    return json.loads(subprocess.check_output(["mosquitto_sub", *login, "-t", topic, "-C", "1", "-W", "90"]))


def read_alert_label() -> str:
    return str(read_mqtt_message("edgeguard/hallway/alert")["label"])


def check_worker(site: Site, daemon_container: ImageContainer) -> None:
    """Here it shares a network namespace with the daemon, which has port 8130."""
    container, process = site.start_service("worker")
    assert_true("the worker becomes healthy", wait_until(lambda: site.is_healthy(container, "worker"), "", 180))
    _, output = daemon_container.try_command(["edgeguard", "check", *CONFIG_FLAGS])
    assert_true("it answers the daemon's user", "a worker answers in" in output)
    assert_true(
        "it exits on SIGTERM, and is then unhealthy",
        not (stop_process(process) or site.is_healthy(container, "worker")),
    )


def check_daemon(site: Site, broker: CapturedProcess) -> str:
    """Return the unique ID of an entity, and leave a backup in the state volume."""
    container, process = site.start_service("edgeguard")
    assert_true("Home Assistant's user gets a smoke alert", read_alert_label() == "smoke_alarm")
    assert_true("the daemon is not root", get_user_id(process) == USER_ID)
    assert_true("it becomes healthy", wait_until(lambda: site.is_healthy(container)))
    authorization = "Basic " + base64.b64encode(f":{PASSWORDS['WEB_PASSWORD']}".encode()).decode()
    assert_true("/metrics needs the password", request_path("/metrics").status == 401)
    assert_true(
        "it answers", request_path("/metrics", Host="edgeguard:8130", Authorization=authorization).status == 200
    )
    assert_true("a backup succeeds", not container.try_command(["edgeguard", "backup", "backup.zip", *CONFIG_FLAGS])[0])
    unique_id: str = read_mqtt_message("homeassistant/device/+/config")["components"]["alert"]["unique_id"]
    check_worker(site, container)
    stop_process(broker)
    assert_true("without its broker, the daemon is unhealthy", wait_until(lambda: not site.is_healthy(container)))
    assert_true("it exits on SIGTERM", stop_process(process) == 0)
    assert_true("its log has no password", not any(password in process.log for password in PASSWORDS.values()))
    script = f"umask 077; cat > backup.zip && edgeguard restore backup.zip {' '.join(CONFIG_FLAGS)}"
    content = (site.directory / "state/backup.zip").read_bytes()
    assert_true("a restore succeeds", not container.try_command(["sh", "-c", script], content)[0])
    return unique_id


def check_addon(site: Site, expected_unique_id: str) -> None:
    directories = {"data": "/data", "config": "/config", "api": "/run/supervisor/api"}
    for name in directories:
        (site.directory / name).mkdir(mode=0o755)
    options = yaml.safe_load((CHECKOUT_DIRECTORY / "config.yaml").read_text())["options"]
    (options_file := site.directory / "data/options.json").touch(mode=0o600)
    options_file.write_text(json.dumps(options | {"places": [{"name": "hallway", "microphone": MICROPHONE}]}))
    (site.directory / "state/backup.zip").rename(site.directory / "config/restore.zip")
    volumes = [f"{site.directory / name}:{target}" for name, target in directories.items()]
    container = site.create_container("edgeguard-addon", volumes)
    broker = {"host": "mosquitto", "port": 1883, "username": "edgeguard", "password": PASSWORDS["DEVICE_PASSWORD"]}
    with run_supervisor(itertools.chain([None], itertools.repeat(broker)), site.directory / "api/supervisor.sock"):
        process = site.start_process(
            container, container.config["Cmd"], SUPERVISOR_SOCKET="/run/supervisor/api/supervisor.sock"
        )
        assert_true("the add-on sends an alert", read_alert_label() == "smoke_alarm")
    assert_true("it has dropped root, and is healthy", get_user_id(process) == USER_ID and site.is_healthy(container))
    device_id = json.loads((site.directory / "data/state/device-id.json").read_text())["device_id"]
    assert_true("it has the restored device ID", device_id in expected_unique_id)
    response = request_path("/", INGRESS_PROXY_ADDRESS, Host="ha.example:8123", Sec_Fetch_Site="same-origin")
    policy = response.headers["Content-Security-Policy"]
    assert_true("ingress may frame the web UI", response.status == 200 and "frame-ancestors 'self'" in policy)
    assert_true("another add-on is refused", request_path("/", "172.30.33.1").status == 403)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=Path("/var/cache/edgeguard-roots"), help="default: %(default)s")
    parser.add_argument("--no-build", action="store_true", help="use the images of the previous run")
    arguments = parser.parse_args()
    programs = ("buildah", "debootstrap", "docker-compose")
    require_programs({name: name for name in programs} | {"ip": "iproute2", "mosquitto_sub": "mosquitto-clients"})
    buildah, models_directory = Buildah(arguments.cache.absolute()), Path(os.environ["EDGEGUARD_MODELS"]).absolute()
    if not arguments.no_build:
        buildah.build_images(models_directory)
    os.unshare(os.CLONE_NEWNET)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "address", "add", f"{INGRESS_PROXY_ADDRESS}/23", "dev", "lo"], check=True)
    with ExitStack() as cleanup:
        site = Site(buildah, cleanup, models_directory)
        _, broker = site.start_service("mosquitto")
        wait_until(lambda: is_listening(1883), "Mosquitto")
        unique_id = check_daemon(site, broker)
        site.start_service("mosquitto")
        wait_until(lambda: is_listening(1883), "Mosquitto")
        check_addon(site, unique_id)


if __name__ == "__main__":
    main()
