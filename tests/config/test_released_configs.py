"""Every config in the docs and in config/ of commit 0caeb91 must keep the values that its loader gave."""

import socket
from collections.abc import Mapping
from pathlib import Path

import pytest
import yaml

from edgeguard.config.camera import Camera
from edgeguard.config.keys import Section, get_key_specs
from edgeguard.config.schema import Microphone, Place

CASES = yaml.safe_load(Path(__file__).with_name("released_configs.yaml").read_text(encoding="utf-8"))


def convert_to_builtins(value, config_directory):
    """Return `value` as plain data, with the keys of the config file as field names."""
    if isinstance(value, Section):
        fields = {key: getattr(value, spec.field_name) for key, spec in get_key_specs(type(value)).items()}
        if isinstance(value, Place):
            fields |= {"name": value.name, "slug": value.slug}
        if isinstance(value, Microphone | Camera):
            fields |= {"kind": value.kind, "display_name": value.display_name}
        if isinstance(value, Camera):
            fields["settings"] = value.settings
        value = fields
    if isinstance(value, Mapping):
        return {key: convert_to_builtins(item, config_directory) for key, item in value.items()}
    if isinstance(value, tuple):
        return [convert_to_builtins(item, config_directory) for item in value]
    return str(value).replace(str(config_directory), "CONFIG_DIRECTORY") if isinstance(value, str | Path) else value


def select_released_keys(actual, expected):
    """Return `actual` without the keys and labels that were added after the release."""
    if isinstance(actual, dict) and isinstance(expected, dict) and expected:
        return {key: select_released_keys(actual[key], expected[key]) for key in expected}
    if isinstance(actual, list) and isinstance(expected, list):
        return [select_released_keys(*pair) for pair in zip(actual, expected, strict=True)]
    return actual


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["origin"])
def test_released_config_loads_to_released_values(load_text, tmp_path, monkeypatch, case):
    monkeypatch.setattr(socket, "gethostname", lambda: "raspberrypi")
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/edgeguard")
    actual = convert_to_builtins(load_text(case["text"]), tmp_path)
    expected = case["expected"]
    if "second_opinion" not in (yaml.safe_load(case["text"]) or {}):
        # The one default that has changed. An explicit `second_opinion` keeps its meaning.
        expected = expected | {"second_opinion": expected["second_opinion"] | {"mode": "light"}}
    assert select_released_keys(actual, expected) == expected
