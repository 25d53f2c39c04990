"""Tests the worker protocol, including its compatibility with the messages and parsers of edgeguard 0.1.0."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeguard.errors import RequestError
from edgeguard.events import UncertainScore, VerificationResult
from edgeguard.schemas.topics import Message
from edgeguard.schemas.verification import (
    UnsupportedVersionError,
    VerificationRequest,
    VerificationTopics,
    build_request_message,
    build_result_message,
    parse_request,
    parse_result,
)

REQUEST_ID = "0123456789abcdef0123456789abcdef"
REQUEST_TOPIC, RESPONSE_TOPIC = "edgeguard-opinion/pi/request", "edgeguard-opinion/pi/verdict/a1"
REQUEST = VerificationRequest(
    REQUEST_ID, b"OggS", {"siren": UncertainScore(0.4, 0.1, 0.9), "gunshot": UncertainScore(0.25, 0.0015, 0.91)}, 1.5
)
RESULT = VerificationResult(REQUEST_ID, {"siren": 0.9}, "A siren is wailing.")

# These payloads were written by edgeguard 0.1.0.
RELEASED_REQUEST = (
    b"\x84\xa2id\xd9 0123456789abcdef0123456789abcdef\xa5sound\xc4\x04OggS\xa6doubts\x82"
    b"\xa5siren\x83\xa5score\xcb?\xd9\x99\x99\x99\x99\x99\x9a\xa3low\xcb?\xb9\x99\x99\x99\x99\x99\x9a"
    b"\xa4high\xcb?\xec\xcc\xcc\xcc\xcc\xcc\xcd"
    b"\xa7gunshot\x83\xa5score\xcb?\xd0\x00\x00\x00\x00\x00\x00\xa3low\xcb?X\x93t\xbcj~\xfa"
    b"\xa4high\xcb?\xed\x1e\xb8Q\xeb\x85\x1f"
    b"\xb0deadline_seconds\xcb?\xf8\x00\x00\x00\x00\x00\x00"
)
RELEASED_RESULT = (
    b'{"id":"0123456789abcdef0123456789abcdef","scores":{"siren":0.9},"caption":"A siren is wailing.","refusal":null}'
)
RELEASED_ERROR = b'{"id":"0123456789abcdef0123456789abcdef","scores":{},"caption":null,"refusal":"the sound is empty"}'
# Its parsers ignore unknown keys, but its worker drops a request if `doubts` has a label that is not among these.
RELEASED_LABELS = [
    *("smoke_alarm", "glass_breaking", "gunshot", "scream", "siren", "baby_crying"),
    *("dog_bark", "car_horn", "chainsaw", "cough", "sneeze"),
]


def wrap_payload(payload):
    return Message(REQUEST_TOPIC, payload, response_topic=RESPONSE_TOPIC)


def modify_released_request(**changes):
    return wrap_payload(msgspec.msgpack.encode(msgspec.msgpack.decode(RELEASED_REQUEST) | changes))


def test_parse_request_with_released_payload_returns_request():
    assert parse_request(wrap_payload(RELEASED_REQUEST)) == ("pi", RESPONSE_TOPIC, REQUEST)


def test_request_message_only_adds_keys_to_released_message():
    message = build_request_message(REQUEST, VerificationTopics("pi"), RESPONSE_TOPIC)
    assert (message.topic, message.response_topic) == (REQUEST_TOPIC, RESPONSE_TOPIC)
    assert (message.retain, message.expiry_seconds) == (False, 3)
    expected = msgspec.msgpack.decode(RELEASED_REQUEST) | {"version": 1, "extra_scores": {}}
    assert msgspec.msgpack.decode(message.payload) == expected


@given(st.sets(st.sampled_from(RELEASED_LABELS) | st.text(max_size=12), min_size=1))
def test_request_with_any_labels_round_trips_and_has_only_released_labels_in_doubts(labels):
    request = VerificationRequest(REQUEST_ID, b"OggS", dict.fromkeys(labels, UncertainScore(0.4, 0.1, 0.9)), 1.0)
    message = build_request_message(request, VerificationTopics("pi"), RESPONSE_TOPIC)
    assert parse_request(message)[2] == request
    assert msgspec.msgpack.decode(message.payload)["doubts"].keys() == labels.intersection(RELEASED_LABELS)


def test_parse_request_with_unknown_key_ignores_it():
    assert parse_request(modify_released_request(future_key=[1]))[2] == REQUEST


@pytest.mark.parametrize("version", [0, 2])
def test_parse_request_with_other_version_raises_answerable_error_regardless_of_other_keys(version):
    with pytest.raises(UnsupportedVersionError, match=f"version {version}, but .* only version 1") as exception_info:
        parse_request(modify_released_request(version=version, sound=None, doubts="another format"))
    assert (exception_info.value.request_id, exception_info.value.response_topic) == (REQUEST_ID, RESPONSE_TOPIC)


@pytest.mark.parametrize(
    "changes",
    [
        {"doubts": {}},
        {"version": "1"},
        {"id": "not hexadecimal", "version": 2},
        {"extra_scores": {"thunder": {"score": 1.5, "low": 0, "high": 1}}},
        {"doubts": {"siren": {"score": 0.5, "low": float("nan"), "high": 1}}},
    ],
)
def test_parse_request_with_invalid_field_raises_request_error(changes):
    with pytest.raises(RequestError, match=r"malformed|no labels"):
        parse_request(modify_released_request(**changes))


def test_parse_result_with_released_payloads_returns_scores_or_error():
    assert parse_result(RELEASED_RESULT) == RESULT
    assert parse_result(RELEASED_ERROR).error == "the worker returned an error: the sound is empty"


@pytest.mark.parametrize(
    ("result", "released_payload"),
    [(RESULT, RELEASED_RESULT), (VerificationResult(REQUEST_ID, error="the sound is empty"), RELEASED_ERROR)],
)
def test_result_message_only_adds_version_to_released_payload(result, released_payload):
    message = build_result_message(result, RESPONSE_TOPIC, 1.5)
    assert json.loads(message.payload) == json.loads(released_payload) | {"version": 1}
    assert (message.topic, message.retain, message.expiry_seconds) == (RESPONSE_TOPIC, False, 3)


def test_parse_result_with_other_version_returns_error_and_no_scores():
    result = parse_result(json.dumps(json.loads(RELEASED_RESULT) | {"version": 2}).encode())
    assert (result.id, result.scores) == (REQUEST_ID, {}) and "protocol version 1" in result.error
