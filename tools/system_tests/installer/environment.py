"""A booted container with the checkout, a microphone that plays a smoke alarm, and a broker that needs a password."""

import os
import re
import secrets
import shutil
from contextlib import ExitStack, closing

from edgeguard.sources.synthetic import synthesize_smoke_alarm
from tools.system_tests.containers import Container, copy_checkout
from tools.testing.alsa import AlsaMicrophones
from tools.testing.audio import build_scene
from tools.testing.mosquitto import Mosquitto, Subscriber
from tools.testing.polling import wait_until

INSTALL_SCRIPT = "/root/edgeguard/systemd/install.sh"
PLACE_NAME = "Ann's hall: #1"
ALERT_TOPIC = "edgeguard/ann_s_hall_1/alert"


def assert_true(description: str, value: object) -> None:
    if not value:
        raise SystemExit(f"FAIL {description}")
    print(f"ok   {description}", flush=True)


class InstallEnvironment:
    def __init__(self, container: Container, cleanup: ExitStack) -> None:
        self.container, root = container, container.root
        copy_checkout(root / "root/edgeguard")
        (models_directory := root / "root/models").mkdir()
        if source_directory := os.environ.get("EDGEGUARD_MODELS"):
            shutil.copytree(source_directory, models_directory, dirs_exist_ok=True)

        (directory := root / "srv/test").mkdir()
        microphones = cleanup.enter_context(
            closing(AlsaMicrophones(directory, build_scene(synthesize_smoke_alarm(cycles=2), 20.0)))
        )
        [self.microphone_name] = microphones.names
        [device_line] = re.findall(rf"pcm.{self.microphone_name} .*\n", (directory / "asound.conf").read_text())
        (root / "etc/asound.conf").write_text(device_line.replace(str(root), ""))

        self.broker, self.password = Mosquitto(directory / "broker"), f"0{secrets.token_hex(8)} '\"#$é"
        # The test's subscriber is anonymous, which is allowed. The service has a user name, so it needs the password.
        self._password_setting = self.broker.create_password_setting("ann", self.password)
        self.start_broker()
        cleanup.callback(self.broker.stop)
        self.subscriber = cleanup.enter_context(closing(Subscriber(self.broker.port)))

    def start_broker(self) -> None:
        self.broker.start(self._password_setting, persistent=True)

    def run_installer(self, *flags: str, script: str = INSTALL_SCRIPT) -> None:
        login_flags = (f"--broker=127.0.0.1:{self.broker.port}", "--username=ann", "--password-file=-")
        self.print_installer_output(
            self.container.run_command(script, *login_flags, *flags, stdin=self.password + "\n")
        )

    def print_installer_output(self, output: str) -> None:
        print(re.sub(r"(?m)^", "     | ", output))
        assert_true("the installer does not print the password", self.password not in output)

    def get_unit_property(self, name: str, service: str = "edgeguard") -> str:
        return self.container.run_command("systemctl", "show", "--value", f"--property={name}", service)

    def get_current_release(self) -> str:
        return self.container.run_command("readlink", "/opt/edgeguard/current")

    def assert_new_smoke_alert(self, description: str) -> None:
        def get_smoke_alert_ids() -> set[str]:
            return {
                alert["id"]
                for alert in self.subscriber.get_json_payloads(ALERT_TOPIC)
                if alert["label"] == "smoke_alarm"
            }

        previous_ids = get_smoke_alert_ids()
        assert_true(description, wait_until(lambda: get_smoke_alert_ids() - previous_ids, description))
