"""The user's answers, from flags or prompts, and the config text that is generated from them."""

import re
import socket
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from .machine import InstallError

HOUSEHOLD_LABELS = ("doorbell", "door_knock", "running_water", "appliance_beep")

# A name or an IPv4 address; an IPv6 address in brackets; a bare IPv6 address, which cannot have a port.
_BROKER_PATTERNS = (r"([\w.-]+)(?::(\d+))?", r"\[([\w:.%]+)\](?::(\d+))?", r"([0-9a-fA-F]*(?::[0-9a-fA-F.]*){2,7})()")


@dataclass(frozen=True)
class Answers:
    """None means unanswered. An empty string means "none" or "the default"."""

    place: str | None = None
    microphone: str | None = field(default=None, repr=False)
    broker: str | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    camera: str | None = field(default=None, repr=False)
    """Has no prompt, because few users have a camera."""
    notification_url: str | None = field(default=None, repr=False)
    sounds: str | None = None
    """The labels to turn on, separated by commas or spaces."""

    def __post_init__(self) -> None:
        for name, text in vars(self).items():
            if any(unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp") for character in text or ""):
                description = name.replace("_url", " URL")
                raise InstallError(f"The {description} must be one line of UTF-8 text, with no control characters.")
        if self.broker:
            parse_broker_address(self.broker)

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"[^,\s]+", self.sounds or "")))

    def validate_login(self) -> None:
        if self.password and not self.username:
            raise InstallError("A password needs a user name: add --username.")
        if self.username and not self.broker:
            raise InstallError("A user name needs a broker: add --broker.")


def parse_broker_address(address: str) -> tuple[str, str | None]:
    """Return the host and the port of `address`. The port is None if it has none."""
    for pattern in _BROKER_PATTERNS:
        if (match := re.fullmatch(pattern, address)) and 0 < int(match[2] or 1) < 2**16:
            return match[1], match[2] or None
    raise InstallError("The broker must be a host, or host:port, such as homeassistant.local or 192.168.1.5:1883.")


def build_device_config(answers: Answers, password_file: Path, state_directory: Path, second_opinion: bool) -> str:
    microphone = quote_yaml(answers.microphone) if answers.microphone else " # the default one"
    return _join_lines(
        "# After a change, run: sudo systemctl reload edgeguard",
        "places:",
        # The name is explicit, so that a new host name does not change the topics.
        f"  {quote_yaml(answers.place or socket.gethostname())}:",
        f"    microphone: {microphone}",
        *([f"    camera: {quote_yaml(answers.camera)}"] if answers.camera else []),
        *(["sounds:", *(f"  {quote_yaml(label)}: on" for label in answers.labels)] if answers.labels else []),
        *(["notify:", f"  - url: {quote_yaml(answers.notification_url)}"] if answers.notification_url else []),
        f"second_opinion: {'light' if second_opinion else 'off'}",
        *_build_common_lines(answers, password_file, state_directory),
    )


def build_worker_config(answers: Answers, password_file: Path, state_directory: Path) -> str:
    if not answers.broker:
        raise InstallError("A worker needs a broker: add --broker.")
    return _join_lines(
        "# After a change, run: sudo systemctl restart edgeguard-worker",
        *_build_common_lines(answers, password_file, state_directory),
    )


def quote_yaml(value: object) -> str:
    """Return `value` as a single-quoted YAML scalar, in which only the single quote needs escaping."""
    return "'" + str(value).replace("'", "''") + "'"


def _build_common_lines(answers: Answers, password_file: Path, state_directory: Path) -> list[str]:
    lines = [f"state_dir: {quote_yaml(state_directory)}"]
    if answers.broker:
        host, port = parse_broker_address(answers.broker)
        login = {"username": answers.username, "password_file": answers.password and password_file}
        lines += ["mqtt:", f"  host: {quote_yaml(host)}", *([f"  port: {port}"] if port else [])]
        lines += [f"  {key}: {quote_yaml(value)}" for key, value in login.items() if value]
    return lines


def _join_lines(*lines: str) -> str:
    return "\n".join(lines) + "\n"
