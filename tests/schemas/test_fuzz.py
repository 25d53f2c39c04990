"""Any input from the broker or the disk is parsed or rejected. EDGEGUARD_FUZZ_EXAMPLES sets the example count."""

import os
from contextlib import suppress

import msgspec
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from edgeguard.cli.alerts import format_alert
from edgeguard.config.schema import FUSION_RULES, MAX_THRESHOLD, MIN_THRESHOLD, Zone
from edgeguard.errors import CommandError, RequestError
from edgeguard.schemas.commands import AcknowledgeAlert, ChangeRule, FalseAlarm, parse_command
from edgeguard.schemas.topics import Message
from edgeguard.schemas.verification import MAX_TEXT_LENGTH, build_result_message, parse_request, parse_result
from edgeguard.storage.database import Record, decode_records
from edgeguard.storage.history import HistoryEntry, Mark
from edgeguard.verifier.calibration import read_calibration
from edgeguard.verifier.fusion import FusionEvidence
from tests.support.pipeline import REGISTRY
from tests.support.web import build_alert

fuzz_settings = settings(max_examples=int(os.environ.get("EDGEGUARD_FUZZ_EXAMPLES", 100)))

TOPIC, RESPONSE_TOPIC = "edgeguard-opinion/pi/request", "edgeguard-opinion/pi/verdict/a1"
UNCERTAIN_SCORES = {"siren": {"score": 0.4, "low": 0.1, "high": 0.9}}
REQUEST = {"id": "0" * 32, "sound": b"OggS", "doubts": UNCERTAIN_SCORES, "deadline_seconds": 1.0}
RESULT = {"id": "0" * 32, "scores": {"siren": 0.9}, "caption": "A siren wails.", "refusal": None}
CALIBRATION = read_calibration()

json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary(),
    lambda items: st.lists(items, max_size=3) | st.dictionaries(st.text(max_size=8), items, max_size=3),
    max_leaves=4,
)


@st.composite
def mutate_value(draw, value):
    """Return `value` with one item, at any depth, replaced or added."""
    if not isinstance(value, dict) or not draw(st.integers(0, 9)):
        return draw(st.floats(0, 1) | json_values)
    key = draw(st.sampled_from([*value, "another"]))
    return value | {key: draw(mutate_value(value.get(key)))}


@st.composite
def mutate_encoding(draw, valid_value, encode):
    """Mutate the encoding of `valid_value`, because random bytes would be rejected at the first byte."""
    content = bytearray(encode(draw(st.just(valid_value) | mutate_value(valid_value))))
    for _ in range(draw(st.integers(0, 2))):
        start = draw(st.integers(0, len(content)))
        content[start : start + draw(st.integers(0, 3))] = draw(st.binary(max_size=5))
    return bytes(content)


@fuzz_settings
@given(
    mutate_encoding(REQUEST, msgspec.msgpack.encode),
    st.sampled_from([TOPIC] * 8 + ["", "edgeguard-opinion/.*/request", "edgeguard-opinion//request"]),
    st.sampled_from([RESPONSE_TOPIC] * 8 + [None, RESPONSE_TOPIC + "\n", RESPONSE_TOPIC + "/#", "edgeguard/a/alert"]),
)
@example(b"", "no levels", None)
@example(b"\x81\xa1x" + b"\x91" * 60_000, TOPIC, RESPONSE_TOPIC)
@example(b"\x81\xa6doubts\xdf\xff\xff\xff\xff", TOPIC, RESPONSE_TOPIC)
def test_parse_request_rejects_input_or_every_rule_can_score_it(payload, topic, response_topic):
    with suppress(RequestError):
        _, result_topic, request = parse_request(Message(topic, payload, response_topic=response_topic))
        assert result_topic == RESPONSE_TOPIC
        for label in CALIBRATION.labels.intersection(request.uncertain_scores):
            uncertain_score = request.uncertain_scores[label]
            zone = Zone(uncertain_score.low, uncertain_score.high)
            evidence = FusionEvidence(uncertain_score.score, zone, {"head": 1.0, "tags": 0.0}, True, 1.0, 0.0)
            assert all(0 <= CALIBRATION.fuse_scores(rule, label, evidence) <= 1 for rule in FUSION_RULES)


@fuzz_settings
@given(mutate_encoding(RESULT, msgspec.json.encode))
@example(b'{"x":' + b"[" * 60_000)
@example(b'{"id":"' + b"0" * 32 + b'","scores":{"siren":1e999}}')
@example(b'{"id":"' + b"0" * 32 + b'","scores":{"siren":1},"caption":"\\ud800"}')
def test_parse_result_rejects_input_or_returns_valid_result(payload):
    with suppress(RequestError):
        result = parse_result(payload)
        assert bool(result.error) != bool(result.scores)
        assert all(0 <= score <= 1 for score in result.scores.values())
        text = result.error or result.caption or ""
        assert text.isprintable() and len(text) < 2 * MAX_TEXT_LENGTH
        assert build_result_message(result, RESPONSE_TOPIC, 1.0).payload


@fuzz_settings
@given(
    st.sampled_from(["mute", "test", "false_alarm", "undo_false_alarm", "ack"])
    | st.tuples(st.sampled_from(REGISTRY.all_labels), st.sampled_from(["enabled", "threshold", "level_dbfs"])).map(
        "/".join
    )
    | st.text(),
    st.sampled_from([b"ON", b"OFF", b"PRESS", b"0.5", b"0a1f-12"]).flatmap(
        lambda valid_value: mutate_encoding(valid_value, lambda _: valid_value)
    )
    | (st.floats().map(str) | st.text(max_size=12)).map(str.encode),
)
def test_parse_command_rejects_input_or_returns_valid_command_that_spares_life_safety(path, payload):
    with suppress(CommandError):
        match parse_command(f"edgeguard/hall/set/{path}", payload, REGISTRY)[1]:
            case ChangeRule(label, key, value):
                assert label not in REGISTRY.life_safety_labels
                assert isinstance(value, bool) if key == "enabled" else MIN_THRESHOLD <= value <= MAX_THRESHOLD
            case FalseAlarm(str(alert_id)) | AcknowledgeAlert(alert_id):
                assert set(alert_id) <= set("0123456789abcdef-")


@pytest.mark.parametrize(
    "valid_value", [HistoryEntry(build_alert(1)), Mark(build_alert(1), build_alert(1).time)], ids=["entry", "mark"]
)
@fuzz_settings
@given(st.data())
def test_stored_alert_or_mark_is_skipped_or_can_be_listed(valid_value, data):
    value = data.draw(mutate_encoding(msgspec.to_builtins(valid_value), msgspec.json.encode))
    for stored_value in decode_records([Record(1, "a-1", value)], type(valid_value)).values():
        assert stored_value.alert.id in format_alert(stored_value.alert, REGISTRY) and msgspec.json.encode(stored_value)
