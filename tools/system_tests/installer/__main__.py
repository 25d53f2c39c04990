"""Install, upgrade, roll back and uninstall under a real systemd, in minimal Bookworm and Trixie containers.

sudo .venv/bin/python -m tools.system_tests.installer

The models of the second opinion and the camera are downloaded, unless they are in the directory EDGEGUARD_MODELS.
"""

import base64
import re
import secrets
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import numpy as np

from tools.system_tests.containers import DEBIAN_RELEASES, Container, boot_container, build_parser, require_programs
from tools.system_tests.installer.environment import (
    ALERT_TOPIC,
    INSTALL_SCRIPT,
    PLACE_NAME,
    InstallEnvironment,
    assert_true,
)
from tools.system_tests.installer.upgrade import check_upgrade_from_commit
from tools.testing.polling import find_free_port, is_listening, wait_until
from tools.testing.video import write_video

CONFIG_PATH = "etc/edgeguard/edgeguard.yaml"
VIDEO_PATH = "srv/test/wall.mp4"
MAX_EXPOSURE = 2.5

# It fails as the real package does, whose compiled modules are built for apt's numpy.
FAKE_PICAMERA2_SOURCE = """\
import importlib.metadata, numpy
[apt_numpy] = importlib.metadata.distributions(name="numpy", path=["/usr/lib/python3/dist-packages"])
if numpy.__version__ != apt_numpy.version:
    raise ValueError("numpy.dtype size changed")
"""


def check_install(environment: InstallEnvironment) -> None:
    container, subscriber = environment.container, environment.subscriber
    # A file plays once, so it has to outlast an upgrade. Its brightness changes, or it would be reported as frozen.
    frames = (np.full((48, 64, 3), 100 + second % 50, np.uint8) for second in range(3600))
    write_video(container.root / VIDEO_PATH, frames, 1)
    answers = {
        "MQTT broker, as": f"127.0.0.1:{environment.broker.port}",
        "User name on": "ann",
        "Password (not shown)": environment.password,
        "Name of this place": PLACE_NAME,
        "Microphone: a number": environment.microphone_name,
        "Household sounds": "1",
    }
    flags = (f"--camera=/{VIDEO_PATH}", "--models=/root/models")
    environment.print_installer_output(container.run_interactively(INSTALL_SCRIPT, *flags, answers=answers))
    assert_true("the test alert arrived", subscriber.wait_for_json(ALERT_TOPIC, test=True))
    assert_true("the second opinion is on", "second_opinion: light" in (container.root / CONFIG_PATH).read_text())
    environment.assert_new_smoke_alert("the service detects a smoke alarm through PortAudio")
    assert_true("the camera process gets video", subscriber.wait_for_json("edgeguard/+/health", seeing=True))
    check_sandbox(environment, "edgeguard")
    [venv_config] = (container.root / "opt/edgeguard").glob("release-*/pyvenv.cfg")
    assert_true("without picamera2, apt's packages are hidden", "site-packages = false" in venv_config.read_text())


def check_sandbox(environment: InstallEnvironment, service: str) -> None:
    run_command, unit = environment.container.run_command, f"{service}.service"

    def get_property(name: str) -> str:
        return environment.get_unit_property(name, service)

    # The container itself already has some seccomp filters.
    statuses = run_command("cat", "/proc/1/status", f"/proc/{get_property('MainPID')}/status")
    init_filter_count, service_filter_count = map(int, re.findall(r"Seccomp_filters:\s*(\d+)", statuses))
    assert_true(f"{unit} runs under its system-call filters", service_filter_count > init_filter_count)
    assert_true("systemd-analyze verify is silent", run_command("systemd-analyze", "verify", "--man=no", unit) == "")
    exposure = float(re.findall(r"level for \S+ ([\d.]+)", run_command("systemd-analyze", "security", unit))[0])
    assert_true(f"systemd-analyze security gives {exposure}", exposure <= MAX_EXPOSURE)
    timestamp = get_property("WatchdogTimestampMonotonic")
    assert_true("it pings the watchdog", wait_until(lambda: get_property("WatchdogTimestampMonotonic") != timestamp))
    assert_true("it has not restarted", get_property("NRestarts") == "0")


def check_web_ui(environment: InstallEnvironment) -> None:
    container, port, password = environment.container, find_free_port(), secrets.token_hex(8)
    root = container.root
    (root / "etc/edgeguard/page-password").write_text(password + "\n")
    (root / CONFIG_PATH).write_text((root / CONFIG_PATH).read_text() + f"page: {{port: {port}}}\nclips: on\n")
    container.run_command("systemctl", "restart", "edgeguard")
    wait_until(lambda: is_listening(port), "the web UI")

    def get_http_status(password: str) -> int:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            authorization = b"Basic " + base64.b64encode(f":{password}".encode())
            connection.request("GET", "/", headers={"Authorization": authorization})
            return connection.getresponse().status

    assert_true("the web UI requires its credential", (get_http_status(password), get_http_status("no")) == (200, 401))
    assert_true("a clip is stored", wait_until(lambda: list(root.glob("var/lib/edgeguard/clips/*.wav")), "a clip"))
    alert_list = container.run_command("edgeguard", "alerts", "-c", f"/{CONFIG_PATH}")
    assert_true("root can list the alerts", "smoke" in alert_list.lower())


def check_supervision(environment: InstallEnvironment) -> None:
    run_command = environment.container.run_command
    run_command("systemctl", "reload", "edgeguard")
    assert_true("it reloads", wait_until(lambda: "reloaded" in run_command("journalctl", "--unit=edgeguard")))
    run_command("systemctl", "kill", "--signal=STOP", "edgeguard")
    wait_until(lambda: environment.get_unit_property("NRestarts") == "1", "the watchdog")
    environment.assert_new_smoke_alert("the watchdog restarts a frozen daemon, which detects a smoke alarm")


def check_upgrade(environment: InstallEnvironment) -> None:
    """It also adds picamera2 and the worker role, so that one more build covers all three."""
    container, subscriber = environment.container, environment.subscriber
    install_fake_picamera2(container)
    subscriber.publish(ALERT_TOPIC.replace("alert", "set/dog_bark/threshold"), "0.77")
    wait_until(lambda: "0.77" in subscriber.get_payloads("edgeguard/+/settings")[-1], "the new threshold")
    config_file, previous_release = container.root / CONFIG_PATH, environment.get_current_release()
    config_file.write_text(config_text := config_file.read_text() + "# The user's comment.\n")
    subscriber.received.clear()
    environment.run_installer("--role=worker")
    assert_true("an upgrade keeps the config", config_file.read_text() == config_text)
    assert_true("it keeps the state", "0.77" in subscriber.get_payloads("edgeguard/+/settings")[-1])
    assert_true("it removes the old release", container.try_command("test", "-e", previous_release).returncode)
    script = "import picamera2, numpy; print(numpy.__version__)"
    numpy_version = container.run_command("/opt/edgeguard/current/bin/python", "-c", script)
    assert_true(f"picamera2 imports, with numpy {numpy_version}", numpy_version)
    environment.assert_new_smoke_alert("the new release detects a smoke alarm")
    check_sandbox(environment, "edgeguard-worker")
    client_config = f"second_opinion: worker\nmqtt: {{host: 127.0.0.1, port: {environment.broker.port}}}"
    output = container.try_command("edgeguard", "check", "-c", "/dev/stdin", stdin=client_config).stdout
    assert_true("the worker answers from inside its sandbox", re.search(r"^ok +second opinion:", output, re.MULTILINE))
    journal = container.run_command("journalctl", "--output=cat")
    container.root.with_suffix(".log").write_text(journal)
    assert_true("the journal contains no password", environment.password not in journal)


def check_rollback(environment: InstallEnvironment) -> None:
    unit_file = environment.container.root / "root/edgeguard/systemd/edgeguard.service"
    previous_release = environment.get_current_release()
    unit_file.write_text(unit_file.read_text().replace("edgeguard run", "edgeguard no-such-command"))
    result = environment.container.try_command(INSTALL_SCRIPT)
    assert_true("a failed start is reported", result.returncode == 1 and "does not start" in result.stdout)
    assert_true("the old release is restored", environment.get_current_release() == previous_release)
    environment.assert_new_smoke_alert("the old release detects a smoke alarm")


def check_uninstall(environment: InstallEnvironment) -> None:
    container = environment.container

    def find_installed_paths() -> list[str]:
        return container.run_command("find", "/etc", "/opt", "/usr/local", "/var/lib", "-name", "edgeguard*").split()

    container.run_command(INSTALL_SCRIPT, "--uninstall")
    pids = {environment.get_unit_property("MainPID", service) for service in ("edgeguard", "edgeguard-worker")}
    assert_true("an uninstall stops both services", pids == {"0"})
    remaining_paths = {"/".join(path.split("/")[:4]) for path in find_installed_paths()}
    expected_paths = {"/etc/edgeguard", "/var/lib/edgeguard", f"/{CONFIG_PATH}"}
    assert_true("it keeps only the config and the state", remaining_paths == expected_paths)
    container.run_command(INSTALL_SCRIPT, "--uninstall", "--purge")
    assert_true("a purge leaves no file", not find_installed_paths())
    assert_true("it removes the user", container.try_command("id", "edgeguard").returncode)


def install_fake_picamera2(container: Container) -> None:
    """Only Raspberry Pi's apt repository has the real package."""
    control_text = (
        "Package: python3-picamera2\nVersion: 0.3\nArchitecture: all\nDepends: python3-numpy\n"
        "Maintainer: nobody\nDescription: a fake\n"
    )
    files = {"DEBIAN/control": control_text, "usr/lib/python3/dist-packages/picamera2.py": FAKE_PICAMERA2_SOURCE}
    for name, text in files.items():
        (file := container.root / "srv/picamera2" / name).parent.mkdir(parents=True)
        file.write_text(text)
    container.run_command("dpkg-deb", "--build", "/srv/picamera2")
    container.run_command("apt-get", "install", "--yes", "--no-install-recommends", "/srv/picamera2.deb")


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument(
        "--upgrade-from", metavar="COMMIT", help="test only an upgrade from COMMIT and a rollback to it"
    )
    arguments = parser.parse_args()
    require_programs({"debootstrap": "debootstrap", "systemd-nspawn": "systemd-container", "mosquitto": "mosquitto"})
    for release in arguments.release or DEBIAN_RELEASES:
        with ExitStack() as cleanup:
            container = cleanup.enter_context(boot_container(arguments.cache.absolute(), release))
            print(f"{release}, {container.run_command('systemctl', '--version').splitlines()[0]}", flush=True)
            environment = InstallEnvironment(container, cleanup)
            if arguments.upgrade_from:
                check_upgrade_from_commit(environment, arguments.upgrade_from)
                continue
            for check in (
                check_install,
                check_web_ui,
                check_supervision,
                check_upgrade,
                check_rollback,
                check_uninstall,
            ):
                check(environment)


if __name__ == "__main__":
    main()
