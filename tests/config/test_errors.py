from pathlib import Path

import pytest

from edgeguard.config.loader import load_config
from edgeguard.errors import ConfigError


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        ("sounds:\n  glass_braking: on\n", 2, "sounds.glass_braking is not a sound. Did you mean glass_breaking?"),
        ("\nmqqt:\n  host: a\n", 2, "Did you mean mqtt?"),
        ("sounds:\n\tsiren: on\n", 2, "tab"),
        ("# a\xa0note\nsounds:\n\xa0\xa0siren: on\n", 3, "no-break space"),
        ("sounds:\n  siren: on\n  siren: off\n", 3, "given twice; the first is on line 2"),
        (
            "sounds:\n  siren:\n    threshold: 80\n",
            3,
            "sounds.siren.threshold is 80, but must be a number between 0.01 and 1",
        ),
        ("sounds:\n  siren:\n    threshold: 0,6\n", 3, "is 0,6, but must be a number between 0.01 and 1, such as 0.5"),
        ("sounds: {siren: {threshold: nan}}", 1, "must be a number"),
        ("sounds: {siren: 0.6}", 1, "{threshold: 0.6}"),
        ("sounds: {siren: {level_dbfs: -3}}", 1, "is not a setting"),
        ("sounds:\n  - siren\n", 2, "no dash"),
        ("mqtt:\n  host:a\n", 2, "a space after each colon"),
        ("places:\n  hall: USB Audio\n", 2, "Its keys are microphone, sounds, camera"),
        ("places:\n  hall:\n    mic: USB\n", 3, "Did you mean microphone?"),
        ("sounds:\n  siren:\n  threshold: 0.6\n", 3, "If it belongs to sounds.siren, indent it further"),
        ("mqtt:\n  username: u\n  password: \u201cabc\u201d\n", 3, "curly quotes"),
        ("state_dir: $HOME/state", 1, "does not expand"),
        ("```yaml\npage: on\n```\n", 1, "pasted example"),
        ("mqtt: {port: " + "1" * 60_000 + "x}", 1, "more than 4096 characters"),
        ("places:\n  Living Room:\n  living-room:\n", 3, "would share the topic edgeguard/living_room"),
        ("places:\n  microphone: USB\n", 2, "needs the name of a place"),
        ("places: {a: {microphone: 'hw:1,0'}}", 1, "can change at each boot"),
        ("places: {a: {microphone: 'http://cam/sound'}}", 1, "rtsp://"),
        ("places: {a: {camera: on}}", 1, "must be picamera2, a device"),
        ("places: {a: {camera: 'http://cam/video'}}", 1, "rtsp://"),
        ("places: {a: {camera: {max_faces: 5}}}", 1, "needs a source"),
        ("places: {a: {camera: off}}", 1, "neither a microphone nor a camera"),
        ("places:\n  camera: picamera2\n", 2, "needs the name of a place"),
        ("places:\n" + "".join(f"  p{index}: {{camera: a.mp4}}\n" for index in range(17)), 18, "limit of 16 cameras"),
        ("camera: /dev/video0", 1, "Name a camera under its place"),
        ("camera: {max_faces: 2.5}", 1, "is 2.5, but must be off, or an integer between 1 and 499"),
        ("camera: {max_face: 2}", 1, "Did you mean max_faces?"),
        ("camera: {fused_off: 0.8}", 1, "is 0.8, but must be less than fused_on (0.7)"),
        ("sounds: {overcrowding: {max_faces: 5}}", 1, "is a camera setting"),
        ("page: 8130", 1, "on, off, or a mapping with the keys port"),
        ("page: {address: 'pi.local:8130'}", 1, "must be an IP address"),
        ("page: {password: a, password_file: b}", 1, "Remove one of them"),
        ("clips: {keep_days: 0}", 1, "such as 7"),
        ("second_opinion: worker", 1, "needs a broker"),
        ("second_opinion: on", 1, "must be one of off, light, local, worker"),
        ("second_opinion: {deadline_seconds: 2}", 1, "needs a mode"),
        ("second_opinion: {mode: local, deadline_seconds: 60}", 1, "is 60, but must be a number between 0.25 and 5"),
        ("second_opinion: {mode: local, zones: {co_alarm: off}}", 1, "is not a sound that the audio models score"),
        ("second_opinion: {mode: local, zones: {siren: on}}", 1, "must be off, or a mapping such as"),
        ("second_opinion: {mode: local, zones: {siren: {low: 0.1}}}", 1, "must be off, or a mapping such as"),
        (
            "second_opinion: {mode: local, zones: {siren: {low: 0.9, high: 0.1}}}",
            1,
            "low (0.9), which must be less than high (0.1)",
        ),
        ("second_opinion: {mode: local, zones: {smoke_alarm: {low: 0.1, high: 0.9}}}", 1, "never waits"),
        ("mqtt: {username: a/b}\nsecond_opinion: worker", 2, "without / + or #"),
        ("worker: {rule: average}", 1, "must be one of cnn_only"),
        ("worker: {captioner: python 'open}", 1, "every quote closed"),
        ("mqtt: {host: 'broker:1883'}", 1, "Set the port with the key `port`"),
        ("mqtt: {port: 18.5}", 1, "is 18.5, but must be an integer"),
        ("mqtt: {password: a}", 1, "needs username"),
        ("mqtt: {username: u, password: a, password_file: b}", 1, "Remove one"),
        ("mqtt: {tls: off, ca_file: ca.pem}", 1, "needs `tls: on`"),
        ("mqtt:\n  username: u\n  password: #1234\n", 3, "quotes"),
        ("mqtt:\n  username: u\n  password: !secret mqtt\n", 3, "tag"),
        ("home_assistant: {discovery_prefix: 'a/#'}", 1, "wildcards"),
        ("places: {a: {microphone: {source: 'rtsps://c', ca_file: a, certificate_file: b}}}", 1, "as well as ca_file"),
        ("places:\n  " + "x" * 65 + ":", 2, "65 characters, but the limit is 64"),
        ("mqtt: {key_file: a.key}", 1, "needs cert_file"),
        ("mqtt: {<<: {host: a}}", 1, "merge key"),
        ("device_id: a/b", 1, "letters, digits"),
        ("a: 1\n---\nb: 2\n", 2, "second YAML document"),
        ("places:\n  Küche:\n".encode("latin-1"), 2, "UTF-8"),
        ("a: " + "[" * 5000, 1, "nested more than 10 levels deep"),
        ("a: &a x\nb: [" + "*a," * 201 + "]", 2, "more than 200 aliases"),
        ("places: &a {hall: *a}", 1, "is not a setting"),
        ("places:\n" + "".join(f"  p{index}:\n" for index in range(65)), 66, "limit of 64 places"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_config_error_has_line_and_hint(get_load_error, text, line, expected):
    message = get_load_error(text)
    assert f"edgeguard.yaml, line {line}: " in message
    assert expected in message


@pytest.mark.parametrize(
    "text",
    [
        "mqtt:\n  password: *hunter\n",
        "mqtt:\n  password: 'hunter\n",
        "mqtt:\n  password: @hunter\n",
        "mqtt:\n  password: !hunter\n",
        "mqtt:\n  password: hunter: 2\n",
        "mqtt: {username: u, password:hunter}",
        "mqtt:\n  port: 1883\n    password hunter\n",
        "mqtt:\n  tls: on\n    password=hunter\n",
        "mqtt: hunter",
        "page: hunter",
        "worker: {captioner: caption --token 'hunter}",
        "mqtt: {username: u, password: a,hunter}",
        "mqtt: {host: 'mqtt://u:hunter@broker'}",
        "places: {a: {microphone: 'rtsp://u:hunter/2@cam/s'}}",
        "places: {a: {microphone: 'rtsp://hunter:12#3@cam/s'}}",
        "places: {a: {microphone: 'u:hunter@cam/s'}}",
        "places: {a: {microphone: 'rtsp://cam/s?password=a@hunter'}}",
    ],
)
def test_config_error_contains_no_password(get_load_error, text):
    assert "hunter" not in get_load_error(text)


def test_unbounded_or_missing_file_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="64 KiB at most"):
        load_config(Path("/dev/zero"))
    with pytest.raises(ConfigError, match="No such file"):
        load_config(tmp_path / "absent.yaml")


@pytest.mark.parametrize("template", ["sounds: {%s: on}", "second_opinion: {mode: local, zones: {%s: off}}"])
@pytest.mark.parametrize(
    "key", ["bar_alarm", "co2_alarm", "cot_alarm", "door_alarm", "stove_alarm", "alarms", "smoke_machine", "c", "s"]
)
def test_suggestion_for_another_sound_is_never_a_life_safety_label(get_load_error, template, key):
    message = get_load_error(template % key)
    assert f"{key} is not a sound" in message
    assert "Did you mean co_alarm" not in message and "Did you mean smoke_alarm" not in message


@pytest.mark.parametrize("key", ["smoke_alram", "smoek_alarm", "smoke", "Smoke Alarm", "smokealarm", "co", "CO-alarms"])
def test_suggestion_for_misspelled_life_safety_label_is_that_label(get_load_error, key):
    expected = "smoke_alarm" if key.lower().startswith("s") else "co_alarm"
    assert f"Did you mean {expected}?" in get_load_error(f"sounds: {{{key}: on}}")
