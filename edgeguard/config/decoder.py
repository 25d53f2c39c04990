"""Decodes YAML nodes into any `Section`. msgspec validates the values; this adds line numbers and suggestions."""

import difflib
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin

import msgspec

from edgeguard.config.keys import KeySpec, Section, get_key_specs
from edgeguard.config.yaml_parser import QUOTING_HINT, ConfigNode

SectionT = TypeVar("SectionT", bound=Section)

# Unlike JSON numbers, these include `+1`, `.5` and `08`. Unlike `float`, they exclude `nan`, `inf` and `1_0`.
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_MIN_WORD_SIMILARITY = 0.8
# In a shorter word, one letter makes another word: `co`, `co2`, `cot`.
_MIN_FUZZY_WORD_LENGTH = 4


def decode_section(node: ConfigNode, base: SectionT) -> SectionT:
    """Return `base` with the keys that the mapping `node` sets replaced."""
    return apply_entries(base, get_known_entries(node, get_key_specs(type(base))))


def apply_entries(base: SectionT, entries: Mapping[str, ConfigNode]) -> SectionT:
    """Return `base` with those of `entries` that are its keys decoded and replaced."""
    specs = get_key_specs(type(base))
    values = {specs[key].field_name: _decode_value(node, specs[key]) for key, node in entries.items() if key in specs}
    return msgspec.structs.replace(base, **values)


def get_known_entries(
    node: ConfigNode,
    known_keys: Collection[str],
    noun: str = "a setting",
    strict_keys: Collection[str] = (),
    suggest: Callable[[str], str | None] | None = None,
    choices: str | None = None,
) -> dict[str, ConfigNode]:
    """Return the entries of the mapping `node`, or raise an error saying that an unknown key is not `noun`.

    A key in `strict_keys` is suggested only for a misspelling of itself. `suggest` replaces the search for a
    suggestion, and `choices` the list of `known_keys` in an error.
    """
    key_list = choices or ", ".join(known_keys)
    entries = node.get_entries(f" Its keys are {key_list}.")
    previous_entry: ConfigNode | None = None
    for key, entry in entries.items():
        if key in known_keys:
            previous_entry = entry
            continue
        suggestion = suggest(key.lower()) if suggest else suggest_key(key.lower(), known_keys, strict_keys)
        if not re.fullmatch(r"[\w -]+", key) or (entry.is_empty and not suggestion):
            # A missing space or an unquoted comma turns part of a password into a key, so this key is not quoted.
            node._replace(line=entry.line).raise_error(
                f"has a key that is not {noun}. Choose from {key_list}, with a space after the colon. {QUOTING_HINT}"
            )
        hint = f"Did you mean {suggestion}?" if suggestion else f"Choose from {key_list}."
        if previous_entry and previous_entry.is_empty:
            hint = f"If it belongs to {previous_entry.key}, indent it further. {hint}"
        entry.raise_error(f"is not {noun}. {hint}")
    return entries


def suggest_key(key: str, known_keys: Collection[str], strict_keys: Collection[str]) -> str | None:
    candidates = [known for known in known_keys if known not in strict_keys or _is_misspelling(key, known)]
    completions = [candidate for candidate in candidates if candidate.startswith(key)]
    return next(iter(difflib.get_close_matches(key, candidates, n=1) or completions), None)


def _is_misspelling(key: str, known_key: str) -> bool:
    """Return True if each word of `key` is close to the corresponding word of `known_key`."""
    words, known_words = re.split(r"[ _-]+", key), known_key.split("_")
    if "".join(words) == "".join(known_words):
        return True
    return len(words) <= len(known_words) and all(map(_is_similar_word, words, known_words))


def _is_similar_word(word: str, known_word: str) -> bool:
    if len(known_word) < _MIN_FUZZY_WORD_LENGTH:
        return word == known_word
    return difflib.SequenceMatcher(None, word, known_word).ratio() >= _MIN_WORD_SIMILARITY


def _decode_value(node: ConfigNode, spec: KeySpec) -> Any:
    if spec.is_section:
        return _decode_nested_section(node, spec)
    if spec.choices and get_origin(spec.value_type) is tuple:
        return _decode_choices(node, spec)
    if spec.options.accepts_off and node.is_off:
        return None
    if spec.value_type is bool:
        return node.get_boolean()
    if spec.value_type is Path:
        return node.get_path()
    try:
        # With strict=False, msgspec accepts a float such as 20.0 for an int.
        return msgspec.convert(_parse_scalar(node, spec), Annotated[spec.value_type, spec.meta], strict=False)
    except (ValueError, msgspec.ValidationError):
        node.raise_invalid_value(_format_expected_value(spec), secret=spec.options.secret)


def _decode_choices(node: ConfigNode, spec: KeySpec) -> tuple[str, ...]:
    """Decode one choice, or a list of them."""
    item_spec = spec._replace(value_type=get_args(spec.value_type)[0])
    values = {_decode_value(item, item_spec) for item in (node.get_items() if node.is_list else [node])}
    if not values:
        node.raise_error(f"is an empty list, but needs at least one of {', '.join(spec.choices)}.")
    return tuple(choice for choice in spec.choices if choice in values)


def _decode_nested_section(node: ConfigNode, spec: KeySpec) -> Section | None:
    """Decode a section. An optional one may also be `on`, for its defaults, or `off`."""
    defaults: Section = spec.value_type()
    if node.is_mapping or not spec.is_optional:
        return decode_section(node, defaults)
    if node.is_empty:
        return None if spec.options.empty_is_off else defaults
    child_specs = get_key_specs(spec.value_type)
    has_secret = any(child_spec.options.secret for child_spec in child_specs.values())
    expected = f"on, off, or a mapping with the keys {', '.join(child_specs)}"
    return defaults if node.get_boolean(expected, secret=has_secret) else None


def _parse_scalar(node: ConfigNode, spec: KeySpec) -> object:
    text = node.get_text()
    if spec.options.parse:
        return spec.options.parse(text)
    if spec.choices:
        return "off" if node.is_off else text.strip().lower()
    if spec.value_type in (int, float):
        if not _NUMBER.fullmatch(text.strip()):
            raise ValueError("not a decimal number")
        return float(text)
    return text


def _format_expected_value(spec: KeySpec) -> str:
    if spec.choices:
        return f"one of {', '.join(spec.choices)}"
    if spec.value_type not in (int, float):
        return spec.options.expected or "valid text"
    noun = "an integer" if spec.value_type is int else "a number"
    alternative = "off, or " if spec.options.accepts_off else ""
    example = spec.default if spec.options.example is None else spec.options.example
    return f"{alternative}{noun} between {spec.meta.ge:g} and {spec.meta.le:g}, such as {example:g}"
