import os
from pathlib import Path
from unittest import mock
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.config.environment import UnsetVariableError, expand_references

SECRET = "hunter2"
SECRETS = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), min_size=1, max_size=30)


def format_broker_config(password):
    return f"mqtt:\n  username: edgeguard\n  password: {password}\n"


def test_references_are_expanded_in_every_value_type(load_text, monkeypatch):
    for name, value in {"HOST": "broker", "port": "1884", "DOG": "on", "WEB": "off", "DATA": "/data"}.items():
        monkeypatch.setenv(name, value)
    config = load_text(
        "mqtt:\n  host: ${HOST}.local\n  port: ${port}\nsounds: {dog_bark: '${DOG}'}\npage: ${WEB}\n"
        "state_dir: ${DATA}/state\n"
    )
    assert (config.mqtt.host, config.mqtt.port, config.page) == ("broker.local", 1884, None)
    assert config.rules["dog_bark"].enabled
    assert config.state_dir == Path("/data/state")


@pytest.mark.parametrize("value", ["a: b", "{x: 1}", "*alias", "'quoted' # text", "null", "off", "${HOME}", "0123"])
def test_substituted_value_is_neither_parsed_nor_expanded_again(load_text, monkeypatch, value):
    monkeypatch.setenv("PASSWORD", value)
    assert load_text(format_broker_config("${PASSWORD}")).mqtt.password == value


@pytest.mark.parametrize(
    "password", ["pa$word", "pa$$word", "$HOME", "a${", "${}", "a${b", "${1}", "${a b}", "x${UNSET}y", "$${UNSET}"]
)
def test_released_password_with_dollar_sign_is_unchanged(load_text, password):
    assert load_text(format_broker_config(f"'{password}'")).mqtt.password == password
    for url in (f"rtsp://user:{password}@camera/stream", f"rtsp://camera/user=admin&password={password}&channel=1"):
        assert load_text(f"places:\n  porch:\n    microphone: '{url}'\n").places[0].microphone.address == url


def test_reference_in_query_of_email_url_is_not_taken_for_credentials(tmp_path, monkeypatch):
    monkeypatch.setenv("PASSWORD", "a/b")
    monkeypatch.setenv("NAME", "me+alerts")
    template = "mailtos://user:${PASSWORD}@example.org?to=${NAME}@example.org"
    assert expand_references(template, tmp_path).text == "mailtos://user:a%2Fb@example.org?to=me+alerts@example.org"
    monkeypatch.delenv("PASSWORD")
    with pytest.raises(UnsetVariableError):
        expand_references(template, tmp_path)


def test_unset_name_within_password_is_logged_without_the_name(load_text, caplog):
    load_text(format_broker_config("x${UNSET}y"))
    assert "line 3: the password in mqtt.password" in caplog.text
    assert "UNSET" not in caplog.text


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (format_broker_config("${UNSET}"), "mqtt.password"),
        (format_broker_config("${UNSET}${UNSET}"), "mqtt.password"),
        ("places:\n  porch:\n    microphone: rtsp://user:${UNSET}@camera/stream", "places.porch.microphone"),
        ("\n\nstate_dir: /data/${UNSET}-state", "state_dir"),
    ],
)
def test_unset_name_is_an_error_with_its_line(get_load_error, text, key):
    assert f"line 3: {key} reads the environment variable UNSET, which is not set." in get_load_error(text)


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("mqtt:\n  port: ${VALUE}", SECRET, "is ${VALUE}, but must be an integer"),
        ("page: ${VALUE}", SECRET, "must be on, off"),
        ("sounds:\n  siren: ${VALUE}", SECRET, "must be on, off"),
        ("page:\n  password_file: ${VALUE}", SECRET, "use the key password"),
        ("places:\n  porch:\n    camera: ${VALUE}", SECRET, "must be picamera2"),
        ("places:\n  porch:\n    microphone: ${VALUE}", f"http://user:{SECRET}@camera", "must be a URL"),
        (format_broker_config("${VALUE}"), f"{SECRET}\n", "line break"),
        (format_broker_config("${VALUE}"), SECRET * 1000, "more than 4096 characters"),
        (format_broker_config("${VALUE}"), "", "is ${VALUE}, which is empty"),
    ],
    ids=range(9),
)
def test_error_omits_substituted_value(get_load_error, monkeypatch, text, value, expected):
    monkeypatch.setenv("VALUE", value)
    error = get_load_error(text)
    assert expected in error
    assert SECRET not in error


@pytest.mark.parametrize("line", ["VALUE=a#b $c", "VALUE='a#b $c'\r", 'export VALUE="a#b $c"', " VALUE = a#b $c "])
def test_environment_file_supplies_only_variables_that_are_not_set(load_text, tmp_path, monkeypatch, line):
    (tmp_path / "edgeguard.env").write_text(f"OTHER=x\n{line}\n# VALUE=old\n")
    assert load_text(format_broker_config("${VALUE}")).mqtt.password == "a#b $c"
    monkeypatch.setenv("VALUE", SECRET)
    assert load_text(format_broker_config("${VALUE}")).mqtt.password == SECRET


def test_keys_are_not_expanded(load_text):
    assert load_text("places:\n  ${HOME}:\n").places[0].name == "${HOME}"


@settings(derandomize=True, max_examples=50, deadline=None)
@given(SECRETS)
def test_any_password_in_url_keeps_the_host_and_decodes_to_itself(password):
    with mock.patch.dict(os.environ, PASSWORD=password):
        url = urlsplit(expand_references("rtsps://viewer:${PASSWORD}@camera.local/stream", Path()).text)
    assert (url.hostname, url.path, url.username) == ("camera.local", "/stream", "viewer")
    assert unquote(url.password) == password
