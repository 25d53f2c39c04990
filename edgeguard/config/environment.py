"""Replaces `${NAME}` in a config value with an environment variable, after the YAML has been parsed."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from edgeguard.errors import ConfigError

ENVIRONMENT_FILE_NAME = "edgeguard.env"
"""Beside the config file. It gives a service and the commands that a user runs with sudo the same variables."""
MAX_ENVIRONMENT_FILE_LENGTH = 65_536

REFERENCE = re.compile(r"\$\{([A-Za-z][A-Za-z0-9_]*)\}")

_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export )?(\w+)[ \t]*=[ \t]*(['"]?)(.*?)\2[ \t]*$""", re.MULTILINE)
_URL_USERINFO = re.compile(r"://([^/?]*|[^/]*)@")
_URL_PASSWORD = re.compile(r"://[^/:]*:([^/?]*|[^/]*)@|(?:pass(?:word|wd)?|pwd)=([^&]*)", re.IGNORECASE)


class UnsetVariableError(Exception):
    def __init__(self, name: str) -> None:
        self.name = name


class Expansion(NamedTuple):
    text: str
    has_literal_reference: bool
    """Whether a password in `text` keeps a `${NAME}` as it was written, because `NAME` is not set."""


def expand_references(template: str, config_directory: Path, *, is_password: bool = False) -> Expansion:
    """Return `template` with each reference replaced once. Raise UnsetVariableError for a name that is not set.

    A generated password can contain `${x}` by chance, so an unset name within a longer password is literal text.
    """
    password_spans = [(0, len(template))] if is_password else list(_find_spans(_URL_PASSWORD, template))
    userinfo_spans = list(_find_spans(_URL_USERINFO, template))
    has_literal_reference = False

    def get_replacement(reference: re.Match[str]) -> str:
        nonlocal has_literal_reference
        value = _read_variable(reference[1], config_directory / ENVIRONMENT_FILE_NAME)
        if value is None:
            span = _find_enclosing_span(reference, password_spans)
            if span is None or not REFERENCE.sub("", template[span[0] : span[1]]):
                raise UnsetVariableError(reference[1])
            has_literal_reference = True
            return reference[0]
        if not is_password and _find_enclosing_span(reference, userinfo_spans):
            # A `/`, `#` or `@` in the credentials would otherwise change the URL's host.
            return quote(os.fsencode(value), safe=":")
        return value

    return Expansion(REFERENCE.sub(get_replacement, template), has_literal_reference)


def _read_variable(name: str, environment_file: Path) -> str | None:
    if name in os.environ:
        return os.environ[name]
    try:
        with environment_file.open(encoding="utf-8-sig") as stream:
            text = stream.read(MAX_ENVIRONMENT_FILE_LENGTH + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ConfigError(f"cannot read {environment_file}: {error.strerror}.") from None
    except UnicodeError:
        raise ConfigError(f"cannot read {environment_file}: save it as UTF-8.") from None
    if len(text) > MAX_ENVIRONMENT_FILE_LENGTH:
        raise ConfigError(f"{environment_file} may have {MAX_ENVIRONMENT_FILE_LENGTH} characters at most.")
    return {match[1]: match[3] for match in _ASSIGNMENT.finditer(text)}.get(name)


def _find_spans(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, int]]:
    return (match.span(match.lastindex or 0) for match in pattern.finditer(text))


def _find_enclosing_span(reference: re.Match[str], spans: list[tuple[int, int]]) -> tuple[int, int] | None:
    return next(((start, end) for start, end in spans if start <= reference.start() and reference.end() <= end), None)
