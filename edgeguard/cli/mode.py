"""`edgeguard mode`: shows or sets the mode."""

import os
import sys
from argparse import Namespace
from pathlib import Path

import msgspec

from edgeguard.config.hours import MODES, Mode
from edgeguard.config.state_settings import read_state_settings
from edgeguard.daemon.control_client import DaemonNotRunningError, send_request
from edgeguard.errors import ConfigError
from edgeguard.schemas.control import ModeRequest
from edgeguard.storage.database import Database
from edgeguard.storage.directory_lock import DirectoryLock
from edgeguard.storage.mode import MODE_KEY, MODE_KIND, read_mode
from edgeguard.storage.state_format import STATE_FORMAT
from edgeguard.storage.state_store import StateStore


def main(arguments: Namespace) -> int:
    if arguments.name not in (None, *MODES):
        raise ConfigError(f"The mode is {arguments.name!r}, but must be one of {', '.join(MODES)}.")
    state_dir = read_state_settings(arguments.config).state_dir
    try:
        mode = send_request(state_dir, "mode", str, ModeRequest(arguments.name))
    except DaemonNotRunningError:
        # Without -c, a missing directory more likely means that the daemon has another state_dir.
        if arguments.config is None and not state_dir.is_dir():
            raise
        if arguments.name:
            _store_mode(state_dir, arguments.name)
        mode = read_mode(StateStore(Database(state_dir, STATE_FORMAT)))
        print(f"No daemon is running with state_dir {state_dir}. It will start in this mode.", file=sys.stderr)
    print(mode)
    return 0


def _store_mode(state_dir: Path, mode: Mode) -> None:
    lock, database = DirectoryLock(state_dir), Database(state_dir, STATE_FORMAT)
    try:
        database.write_changes({(MODE_KIND, MODE_KEY): msgspec.json.encode(mode)})
        if os.geteuid() == 0:
            # A file that root has created must still belong to the service's user.
            directory_status = state_dir.stat()
            os.chown(database.path, directory_status.st_uid, directory_status.st_gid, follow_symlinks=False)
    finally:
        lock.release()
