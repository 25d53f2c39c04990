"""`edgeguard mute`: mutes or unmutes places of the running daemon."""

from argparse import Namespace
from datetime import datetime

from edgeguard.config.state_settings import read_state_settings
from edgeguard.daemon.control_client import send_request
from edgeguard.errors import CommandError, ConfigError
from edgeguard.schemas.commands import Mute
from edgeguard.schemas.control import MuteRequest, MuteResult


def main(arguments: Namespace) -> int:
    try:
        command = Mute(not arguments.off, arguments.minutes)
    except CommandError as error:
        raise ConfigError(f"--{error}.") from None
    # An argument can contain bytes that are not UTF-8, which JSON cannot.
    places = tuple(name.encode(errors="replace").decode() for name in arguments.places)
    request = MuteRequest(command.is_muted, places, command.minutes)
    state_dir = read_state_settings(arguments.config).state_dir
    for result in send_request(state_dir, "mute", list[MuteResult], request):
        if result.muted_until_unix_seconds is None:
            print(f"{result.place_name}: not muted")
        else:
            end_time = datetime.fromtimestamp(result.muted_until_unix_seconds)
            print(f"{result.place_name}: muted until {end_time:%a %H:%M}, except for smoke and CO alarms")
    return 0
