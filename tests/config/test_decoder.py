"""A declaration is all that a key needs: these tests are generated from the schema, or declare their own."""

import math
from pathlib import Path
from typing import Annotated, Literal

import pytest

from edgeguard.config.camera import CameraSettings
from edgeguard.config.decoder import decode_section
from edgeguard.config.keys import Section, describe_key, get_key_specs
from edgeguard.config.schema import (
    ClipsConfig,
    HomeAssistantConfig,
    MqttConfig,
    Rule,
    SecondOpinionConfig,
    WebConfig,
    WorkerConfig,
)
from edgeguard.config.yaml_parser import parse_file
from edgeguard.errors import ConfigError

NUMERIC_KEYS = [
    pytest.param(section, key, spec, id=f"{type(section).__name__}.{key}")
    for section in (
        ClipsConfig(),
        HomeAssistantConfig(),
        WorkerConfig(),
        MqttConfig(),
        WebConfig(),
        Rule(enabled=True),
        SecondOpinionConfig(),
        CameraSettings(),
    )
    for key, spec in get_key_specs(type(section)).items()
    if spec.value_type in (int, float)
]


class WebhookConfig(Section, frozen=True):
    retries: Annotated[int, describe_key("Retries.", ge=0, le=9)] = 3
    method: Annotated[Literal["get", "post"], describe_key("Method.")] = "post"
    token: Annotated[str, describe_key("Token.", pattern=r"\d+", expected="digits", secret=True)] | None = None


class RootConfig(Section, frozen=True):
    webhook: Annotated[WebhookConfig, describe_key("Webhook.")] | None = None
    log_file: Annotated[Path, describe_key("Log.")] | None = None
    computed: int = 0


@pytest.fixture
def decode_text(write_config):
    return lambda text, base: decode_section(parse_file(write_config(text)), base)


def test_new_section_decodes_without_loader_code(decode_text, tmp_path):
    config = decode_text("webhook: {retries: 5, method: GET, token: 0123}\nlog_file: a.log", RootConfig())
    assert config == RootConfig(WebhookConfig(5, "get", "0123"), tmp_path / "a.log")
    assert "0123" not in repr(config)
    assert decode_text("webhook: on", RootConfig()).webhook == WebhookConfig()
    assert decode_text("webhook: off", config).webhook is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "webhook:\n  retries: 10",
            "line 2: webhook.retries is 10, but must be an integer between 0 and 9, such as 3.",
        ),
        ("webhook:\n  retrys: 1", "line 2: webhook.retrys is not a setting. Did you mean retries?"),
        ("webhook: {method: put}", "line 1: webhook.method is put, but must be one of get, post."),
        ("webhook: {token: hunter2}", "line 1: webhook.token must be digits."),
        ("computed: 1", "line 1: computed is not a setting. Choose from webhook, log_file."),
    ],
)
def test_new_section_error_has_key_line_and_limit(decode_text, text, expected):
    with pytest.raises(ConfigError) as error_info:
        decode_text(text, RootConfig())
    assert str(error_info.value).endswith(expected)


@pytest.mark.parametrize(("section", "key", "spec"), NUMERIC_KEYS)
def test_numeric_key_accepts_limits_and_refuses_values_outside(decode_text, section, key, spec):
    for limit, direction in ((spec.meta.ge, -1), (spec.meta.le, 1)):
        value = getattr(decode_text(f"{key}: {limit}", section), spec.field_name)
        assert value == limit and type(value) is spec.value_type
        outside = limit + direction if spec.value_type is int else math.nextafter(limit, direction * math.inf)
        with pytest.raises(ConfigError, match=f"{key} is {outside}, but must be"):
            decode_text(f"{key}: {outside}", section)


def test_camera_settings_written_with_defaults_equal_defaults(load_text):
    entries = ", ".join(f"{key}: {spec.default}" for key, spec in get_key_specs(CameraSettings).items())
    [place] = load_text(f"places: {{hall: {{camera: {{source: picamera2, {entries}}}}}}}").places
    assert place.camera.settings == CameraSettings()
