"""Parses and validates the command line."""

import argparse
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .answers import Answers
from .machine import InstallError

_MAX_SECRET_LENGTH = 4000


@dataclass(frozen=True)
class Options:
    answers: Answers
    role: str | None
    second_opinion: bool
    models_directory: Path | None
    interactive: bool
    reconfigure: bool
    uninstall: bool
    purge: bool


def parse_options(argv: Sequence[str]) -> Options:
    flags, unknown_arguments = build_parser().parse_known_args(argv)
    if unknown_arguments:
        # argparse would print them, and one of them may be a password.
        raise InstallError("There is an argument that --help does not list. A password goes in --password-file.")
    if flags.purge and not flags.uninstall:
        raise InstallError("--purge goes with --uninstall.")
    if flags.uninstall and flags.role:
        raise InstallError("--uninstall removes both roles, so it takes no --role.")
    if flags.models and not flags.models.is_dir():
        raise InstallError("--models must name a directory.")
    microphone = _read_source(flags.microphone, flags.microphone_file, "--microphone-file")
    camera = _read_source(flags.camera, flags.camera_file, "--camera-file")
    password = _read_first_line(flags.password_file, "--password-file")
    url = _read_first_line(flags.notify_file, "--notify-file")
    answers = Answers(flags.place, microphone, flags.broker, flags.username, password, camera, url, flags.sounds)
    interactive = sys.stdin.isatty() and not flags.no_questions
    if not interactive:
        answers.validate_login()
    return Options(
        answers,
        flags.role,
        not flags.no_second_opinion,
        flags.models,
        interactive,
        flags.reconfigure,
        flags.uninstall,
        flags.purge,
    )


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="systemd/install.sh",
        description="Installs edgeguard from this checkout, or upgrades it. Prompts for what the flags omit.",
        allow_abbrev=False,
    )
    add_flag = parser.add_argument
    add_flag("--broker", metavar="HOST[:PORT]", help="the MQTT broker; port 8883 means TLS")
    add_flag("--username", metavar="NAME", help="the user on the broker")
    add_flag("--password-file", metavar="FILE", help="contains that user's password; - is standard input")
    add_flag("--notify-file", metavar="FILE", help="contains a webhook or Apprise URL, which receives every alert")
    add_flag("--place", metavar="NAME", help="the device's name in Home Assistant (default: the host name)")
    add_microphone_flag = parser.add_mutually_exclusive_group().add_argument
    add_microphone_flag("--microphone", metavar="NAME", help="part of a device's name, or an rtsp:// URL")
    add_microphone_flag("--microphone-file", metavar="FILE", help="contains the same, for a URL with a password in it")
    add_camera_flag = parser.add_mutually_exclusive_group().add_argument
    add_camera_flag("--camera", metavar="SOURCE", help="picamera2, a device such as /dev/video0, or an rtsp:// URL")
    add_camera_flag("--camera-file", metavar="FILE", help="contains the same, for a URL with a password in it")
    add_flag("--sounds", metavar="LABELS", help="more labels to turn on, such as doorbell,door_knock")
    add_flag("--no-second-opinion", action="store_true", help="turn it off, and download no model for it")
    add_flag("--models", type=Path, metavar="DIR", help="copy models from here instead of downloading them")
    add_flag(
        "--role", choices=("device", "worker"), help="the service to add (default: those installed, or else device)"
    )
    add_flag("--no-questions", action="store_true", help="never prompt: use the default for any omitted flag")
    add_flag("--reconfigure", action="store_true", help="write a new config, and keep a copy of the old one")
    add_flag("--uninstall", action="store_true", help="remove the program and its services, but not config or state")
    add_flag("--purge", action="store_true", help="with --uninstall: remove config, state and user too")
    return parser


def _read_source(flag_value: str | None, file: str | None, file_flag: str) -> str | None:
    if re.search(r":.*[@?]", flag_value or ""):
        raise InstallError(f"Every user can see a command line, so a URL with a login or a query goes in {file_flag}.")
    return _read_first_line(file, file_flag) or flag_value


def _read_first_line(file: str | None, flag: str) -> str | None:
    if file is None:
        return None
    try:
        if file == "-":
            line = sys.stdin.readline(_MAX_SECRET_LENGTH)
        else:
            with Path(file).open(encoding="utf-8-sig") as stream:
                line = stream.readline(_MAX_SECRET_LENGTH)
    except OSError as error:
        raise InstallError(f"Cannot read the file given to {flag}: {error.strerror}.") from None
    except UnicodeError:
        raise InstallError(f"The file given to {flag} must be UTF-8 text.") from None
    if not 0 < len(line := line.rstrip("\r\n")) < _MAX_SECRET_LENGTH:
        raise InstallError(
            f"The first line of the file given to {flag} must have 1 to {_MAX_SECRET_LENGTH - 1} characters."
        )
    return line
