"""The add-on's entry point. It prepares the config and the state as root, and then becomes an unprivileged daemon."""

import os
import pwd
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

import msgspec

from addon.options import Options, generate_config
from addon.supervisor import wait_for_broker
from edgeguard.config.schema import get_default_state_dir
from edgeguard.errors import EdgeguardError

OPTIONS_FILE = Path("/data/options.json")
CONFIG_DIRECTORY = Path("/config")
SERVICE_USER = "edgeguard"

_EDGEGUARD_COMMAND = (sys.executable, "-m", "edgeguard")


def main() -> NoReturn:
    user, state_dir = pwd.getpwnam(SERVICE_USER), get_default_state_dir()
    state_dir.mkdir(mode=0o700, exist_ok=True)
    # Home Assistant's own restore can leave the files to root.
    for path in (state_dir, *state_dir.rglob("*")):
        os.chown(path, user.pw_uid, user.pw_gid, follow_symlinks=False)
    config_file, environment = write_config(OPTIONS_FILE, CONFIG_DIRECTORY)
    os.chown(config_file, 0, user.pw_gid)
    restore_pending_backup(config_file)

    os.initgroups(user.pw_name, user.pw_gid)
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("SUPERVISOR_", "HASSIO_"))}
    command = [*_EDGEGUARD_COMMAND, "run", "-c", str(config_file)]
    os.execve(command[0], command, inherited | environment | {"HOME": str(state_dir)})


def write_config(options_file: Path, config_directory: Path) -> tuple[Path, dict[str, str]]:
    """Return the generated file, and the environment variables that it needs."""
    options = msgspec.json.decode(options_file.read_bytes(), type=Options)
    config = generate_config(options, config_directory / "edgeguard.yaml", wait_for_broker)
    # Beside the user's file, so that its relative paths stay valid.
    config_file = config_directory / "edgeguard.generated.yaml"
    config_file.touch(mode=0o640)
    config_file.write_text(config.text, encoding="utf-8")
    return config_file, config.environment


def restore_pending_backup(config_file: Path) -> None:
    """Restore restore.zip once. If that fails, `restore` prints the cause, and the daemon runs on its old state."""
    backup_file = config_file.with_name("restore.zip")
    if backup_file.exists():
        result = subprocess.run([*_EDGEGUARD_COMMAND, "restore", backup_file, "-c", config_file], check=False)
        backup_file.rename(backup_file.with_name("restore-failed.zip" if result.returncode else "restore-done.zip"))


if __name__ == "__main__":
    try:
        main()
    except (EdgeguardError, OSError, msgspec.DecodeError, UnicodeError) as error:
        sys.exit(f"edgeguard cannot start: {error}")
