"""Parses a YAML file into untyped nodes with line numbers, within limits on size and nesting."""

import logging
import os
import re
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import yaml

from edgeguard.config.environment import (
    ENVIRONMENT_FILE_NAME,
    REFERENCE,
    Expansion,
    UnsetVariableError,
    expand_references,
)
from edgeguard.errors import ConfigError

MAX_FILE_BYTES = 65_536
MAX_DEPTH = 10
MAX_ALIASES = 200
MAX_VALUE_LENGTH = 4096

QUOTING_HINT = "Put a value in quotes if it starts with a symbol or contains one of : # , [ ] { }"

_UNSET_HINT = f"Set it, or assign it in {ENVIRONMENT_FILE_NAME} beside the config."
_BOOLEANS = {"on": True, "yes": True, "true": True, "off": False, "no": False, "false": False}
# YAML would end `room #1:` at the `#`, and then find a key with no colon.
_NUMBERED_KEY = re.compile(rb"^( +)([\w\x80-\xff][^:#,{}\"\\\r\n]* #\d[^:\"\\\r\n]*)(?<! ):(?=\s|$)", re.MULTILINE)
# An error quotes a value only if it is one short word or number. Any other text may be a URL with a password, or the
# next line joined to this one by wrong indentation.
_PRINTABLE_VALUE = re.compile(r"[\w.,+%-]{1,32}")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")

log = logging.getLogger(__name__)


class ConfigNode(NamedTuple):
    """One value of the file. It stays text until the schema gives it a type, so `0123` is a valid password."""

    file: Path
    key: str
    """The dotted path from the root, such as `sounds.siren.threshold`."""
    line: int
    yaml_node: yaml.Node | None

    def raise_error(self, message: str) -> NoReturn:
        """Raise a ConfigError with the file, the line and `key`, followed by `message`."""
        raise ConfigError(f"{self.file}, line {self.line}: {self.key or 'the file'} {message}") from None

    def raise_invalid_value(self, expected: str, *, secret: bool = False) -> NoReturn:
        """Raise a ConfigError that states `expected`, and also the value unless it could be a password."""
        text = self._raw_text.strip()
        is_printable = REFERENCE.fullmatch(text) or (not secret and _PRINTABLE_VALUE.fullmatch(text))
        self.raise_error(f"is {text}, but must be {expected}." if is_printable else f"must be {expected}.")

    @property
    def is_empty(self) -> bool:
        node = self.yaml_node
        return node is None or (node.tag.endswith(":null") and node.value in ("", "~", "null"))

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.yaml_node, yaml.MappingNode)

    @property
    def is_list(self) -> bool:
        return isinstance(self.yaml_node, yaml.SequenceNode)

    @property
    def is_on(self) -> bool:
        return _BOOLEANS.get(self._scalar_text.lower(), False)

    @property
    def is_off(self) -> bool:
        text = self._scalar_text.lower()
        return text == "none" or _BOOLEANS.get(text) is False

    @property
    def _scalar_text(self) -> str:
        return self._expand_references().text.strip()

    @property
    def _raw_text(self) -> str:
        """The scalar as the file has it, with no environment variable substituted."""
        return str(self.yaml_node.value) if isinstance(self.yaml_node, yaml.ScalarNode) else ""

    def _expand_references(self) -> Expansion:
        try:
            return expand_references(self._raw_text, self.file.parent, is_password=self.key.endswith(".password"))
        except UnsetVariableError as error:
            self.raise_error(f"reads the environment variable {error.name}, which is not set. {_UNSET_HINT}")

    def get_entries(self, hint: str = "") -> dict[str, "ConfigNode"]:
        """Return the children of a mapping by key. `hint` is appended to the error for a scalar or a list."""
        if self.yaml_node is None or self.is_empty:
            return {}
        if not isinstance(self.yaml_node, yaml.MappingNode):
            self._replace(line=_get_mark_line(self.yaml_node.start_mark)).raise_error(
                f"must contain `key: value` lines, with a space after each colon and no dash before.{hint}"
            )
        entries: dict[str, ConfigNode] = {}
        for key_node, value_node in self.yaml_node.value:
            line = _get_mark_line(key_node.start_mark)
            key = ConfigNode(self.file, "a key", line, key_node)._get_literal_text()
            entry = ConfigNode(self.file, f"{self.key}.{key}" if self.key else key, line, value_node)
            if key == "<<":
                entry.raise_error("is a YAML merge key, which is not supported. Write the keys out.")
            if key in entries:
                entry.raise_error(f"is given twice; the first is on line {entries[key].line}. Remove one of them.")
            entries[key] = entry
        return entries

    def get_items(self, hint: str = "") -> list["ConfigNode"]:
        """Return the children of a list, with keys such as `notify[1]`. `hint` is appended to the error for no list."""
        if self.yaml_node is None or self.is_empty:
            return []
        if not isinstance(self.yaml_node, yaml.SequenceNode):
            self.raise_error(f"must be a list, with a dash and a space before each item.{hint}")
        return [
            ConfigNode(self.file, f"{self.key}[{number}]", _get_mark_line(item.start_mark), item)
            for number, item in enumerate(self.yaml_node.value, 1)
        ]

    def get_text(self) -> str:
        """Return a scalar, with each `${NAME}` replaced by that environment variable."""
        template = self._get_literal_text()
        text, has_literal_reference = self._expand_references()
        if has_literal_reference:
            message = "%s, line %d: the password in %s contains ${...} with a name that is not set, so it is literal"
            log.warning(message, self.file, self.line, self.key)
        if text != template:
            if not text.strip():
                self.raise_error(f"is {template}, which is empty in the environment.")
            if _CONTROL_CHARACTER.search(text):
                self.raise_error("reads an environment variable with a line break, a control character or no UTF-8.")
            if len(text) > MAX_VALUE_LENGTH:
                self.raise_error(f"has more than {MAX_VALUE_LENGTH} characters with its environment variables.")
        return text

    def _get_literal_text(self) -> str:
        if not isinstance(self.yaml_node, yaml.ScalarNode):
            self.raise_error(f"must be a single value, not a list or a mapping. {QUOTING_HINT}")
        text = str(self.yaml_node.value)
        if not text.strip():
            self.raise_error(f"has no value. Give it one, or remove the line. {QUOTING_HINT}")
        if _CONTROL_CHARACTER.search(text):
            self.raise_error("contains a line break or a control character. Write it on one line, in single quotes.")
        if re.fullmatch(r"[\u2018\u201c\u201e].*[\u2019\u201c\u201d]", text) and not self.yaml_node.style:
            self.raise_error("is in curly quotes, which YAML reads as part of the value. Use straight quotes.")
        return text

    def get_boolean(self, expected: str = "on or off", *, secret: bool = False) -> bool:
        value = _BOOLEANS.get(self.get_text().strip().lower())
        return self.raise_invalid_value(expected, secret=secret) if value is None else value

    def get_path(self) -> Path:
        """Return an absolute path. A relative one is resolved against the config file's directory."""
        text = self.get_text()
        if self._raw_text.startswith("$") and not REFERENCE.match(self._raw_text):
            self.raise_error("starts with a variable without braces, which edgeguard does not expand. Write ${NAME}.")
        # If the variable holds the password itself, the error for a missing file would show it.
        if self.key.endswith(".password_file") and REFERENCE.fullmatch(self._raw_text) and not os.path.isabs(text):
            self.raise_invalid_value("an absolute path. For a variable that holds the password, use the key password")
        return (self.file.parent / os.path.expanduser(text)).absolute()


def parse_file(file: Path) -> ConfigNode:
    """Return the root node of `file`."""
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{file}: cannot read the config: {error.strerror}.") from None
    if len(content) > MAX_FILE_BYTES:
        raise ConfigError(f"{file}: a config may be {MAX_FILE_BYTES // 1024} KiB at most. Is this the right file?")
    # Text copied from a web page contains U+00A0, which looks like a space but is not whitespace in YAML.
    if match := re.search(rb"^[^#'\"\n]*\xc2\xa0", content, re.MULTILINE):
        line = _get_offset_line(content, match.end())
        raise ConfigError(f"{file}, line {line}: retype this line, which has a no-break space.")
    content = _NUMBERED_KEY.sub(rb'\1"\2":', content)
    try:
        _check_limits(file, content)
        return ConfigNode(file, "", 1, yaml.compose(content, yaml.SafeLoader))
    except yaml.reader.ReaderError as error:
        line = _get_offset_line(content, error.position)
        raise ConfigError(f"{file}, line {line}: this is not plain UTF-8 text. Save the file as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        raise ConfigError(f"{file}, {_format_syntax_error(error)}") from None
    except (ValueError, OverflowError):
        raise ConfigError(
            f"{file}: a backslash in double quotes starts an invalid escape. Use single quotes."
        ) from None


def _check_limits(file: Path, content: bytes) -> None:
    """Check the limits on the event stream, before `yaml.compose` recurses into the document."""
    depth = alias_count = 0
    for event in yaml.parse(content, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        alias_count += isinstance(event, yaml.AliasEvent)
        location = ConfigNode(file, "", _get_mark_line(event.start_mark), None)
        if depth > MAX_DEPTH:
            location.raise_error(f"is nested more than {MAX_DEPTH} levels deep.")
        if alias_count > MAX_ALIASES:
            location.raise_error(f"has more than {MAX_ALIASES} aliases.")
        if isinstance(event, yaml.ScalarEvent) and len(event.value) > MAX_VALUE_LENGTH:
            location.raise_error(f"has a value of more than {MAX_VALUE_LENGTH} characters.")
        if isinstance(event, yaml.ScalarEvent) and event.tag:
            location.raise_error(f"has a YAML tag, such as !secret, which is not supported. {QUOTING_HINT}")


def _get_offset_line(content: bytes, offset: int) -> int:
    return content.count(b"\n", 0, offset) + 1


def _get_mark_line(mark: Any) -> int:
    return int(mark.line) + 1


def _format_syntax_error(error: yaml.MarkedYAMLError) -> str:
    """Replace PyYAML's message, which quotes the source line and could therefore reveal a password."""
    reason = error.problem or ""
    is_unterminated = "stream" in reason or "expected ':'" in reason
    mark = (error.context_mark if is_unterminated else None) or error.problem_mark
    location = f"line {_get_mark_line(mark)}"
    if r"'\t'" in reason:
        return f"{location}: YAML does not allow a tab here. Use spaces."
    if "'`'" in reason:
        return f"{location}: YAML does not allow a backtick here. Remove the lines of ``` around a pasted example."
    if "another document" in reason:
        return f"{location}: a second YAML document starts here. Remove the `---`."
    return f"{location}: this is not valid YAML. Check the indentation, and the colon after each key. {QUOTING_HINT}"
