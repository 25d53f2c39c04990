"""The worker protocol: verification requests in MessagePack, and results in JSON.

Both sides ignore unknown keys, so a compatible extension adds an optional key. PROTOCOL_VERSION changes only if an
older peer would misinterpret a message. Every version keeps the topics, the encodings, and the keys `id` and `version`.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, TypeAlias, TypeVar

import msgspec

from edgeguard.config.schema import MAX_DEADLINE_SECONDS, MqttConfig
from edgeguard.errors import RequestError
from edgeguard.events import UncertainScore, VerificationResult
from edgeguard.schemas.topics import Message

PROTOCOL_VERSION = 1
MAX_REQUEST_BYTES = 65_536
MAX_TEXT_LENGTH = 300

# Outside edgeguard/, so that a subscriber to edgeguard/# receives no audio.
_TOPIC_ROOT = "edgeguard-opinion"
WORKER_SUBSCRIPTION = f"$share/edgeguard-workers/{_TOPIC_ROOT}/+/request"

# A worker of edgeguard 0.1.0 drops the whole request if `doubts` has any other label, but it ignores `extra_scores`.
# This set is part of the wire format, and does not follow the manifest.
_BASE_LABELS = frozenset(
    {"smoke_alarm", "glass_breaking", "gunshot", "scream", "siren", "baby_crying"}
    | {"dog_bark", "car_horn", "chainsaw", "cough", "sneeze"}
)

_RequestId: TypeAlias = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{32}\Z")]
_Probability: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Payload = TypeVar("_Payload")


class _Header(msgspec.Struct, frozen=True):
    """The keys that are common to all versions of both messages."""

    id: _RequestId
    version: int = 1
    """edgeguard 0.1.0 omits this key."""


class _ScorePayload(msgspec.Struct, frozen=True):
    score: _Probability
    low: _Probability
    high: _Probability


class _RequestPayload(_Header, frozen=True, kw_only=True):
    audio: bytes = msgspec.field(name="sound")
    base_scores: dict[str, _ScorePayload] = msgspec.field(name="doubts")
    extra_scores: dict[str, _ScorePayload] = {}
    deadline_seconds: Annotated[float, msgspec.Meta(gt=0, le=MAX_DEADLINE_SECONDS)]


class _ResultPayload(_Header, frozen=True):
    scores: dict[str, float] = {}
    caption: str | None = None
    error: str | None = msgspec.field(default=None, name="refusal")


@dataclass(frozen=True)
class VerificationTopics:
    """The topics of one broker user. An ACL can deny all other users access to them."""

    username: str

    @classmethod
    def from_config(cls, mqtt: MqttConfig) -> "VerificationTopics":
        return cls(mqtt.username or "anonymous")

    @property
    def request_topic(self) -> str:
        return f"{_TOPIC_ROOT}/{self.username}/request"

    def get_result_topic(self, client_token: str) -> str:
        return f"{_TOPIC_ROOT}/{self.username}/verdict/{client_token}"


@dataclass(frozen=True)
class VerificationRequest:
    id: str
    audio: bytes
    """Mono Ogg Opus."""
    uncertain_scores: Mapping[str, UncertainScore]
    deadline_seconds: float
    """A duration and not a timestamp, so that the clocks of the device and the worker need not be synchronized."""


class UnsupportedVersionError(RequestError):
    """A request has a valid header and response topic, so it can be answered, but has another protocol version."""

    def __init__(self, request_id: str, response_topic: str, version: int) -> None:
        super().__init__(
            f"the request has protocol version {version}, but this worker supports only version {PROTOCOL_VERSION}. "
            "Install the same release of edgeguard on the device and the worker"
        )
        self.request_id, self.response_topic = request_id, response_topic


def build_request_message(request: VerificationRequest, topics: VerificationTopics, response_topic: str) -> Message:
    scores = {
        label: _ScorePayload(uncertain.score, uncertain.low, uncertain.high)
        for label, uncertain in request.uncertain_scores.items()
    }
    payload = _RequestPayload(
        request.id,
        PROTOCOL_VERSION,
        audio=request.audio,
        base_scores={label: score for label, score in scores.items() if label in _BASE_LABELS},
        extra_scores={label: score for label, score in scores.items() if label not in _BASE_LABELS},
        deadline_seconds=request.deadline_seconds,
    )
    expiry_seconds = _compute_expiry_seconds(request.deadline_seconds)
    return Message(topics.request_topic, msgspec.msgpack.encode(payload), False, expiry_seconds, response_topic)


def parse_request(message: Message) -> tuple[str, str, VerificationRequest]:
    """Return the sender's username, the response topic and the request, whose labels may be unknown to this worker.

    Raise RequestError if `message` is invalid. The error contains no text from `message`, which is untrusted.
    """
    if len(message.payload) > MAX_REQUEST_BYTES:
        raise RequestError(f"the request has {len(message.payload)} bytes, but the limit is {MAX_REQUEST_BYTES}")
    if message.retain:
        raise RequestError("the request is retained, which is not allowed for audio")
    sender, response_topic = message.topic.partition("/")[2].partition("/")[0], message.response_topic or ""
    topic_prefix = VerificationTopics(sender).get_result_topic("")
    if not re.fullmatch(re.escape(topic_prefix) + "[A-Za-z0-9_-]{1,64}", response_topic):
        raise RequestError("the request's response topic is not a result topic of its sender")
    header = _decode_payload(msgspec.msgpack.decode, message.payload, _Header, "request")
    if header.version != PROTOCOL_VERSION:
        raise UnsupportedVersionError(header.id, response_topic, header.version)
    payload = _decode_payload(msgspec.msgpack.decode, message.payload, _RequestPayload, "request")
    uncertain_scores = {
        label: UncertainScore(score.score, score.low, score.high)
        for label, score in (payload.base_scores | payload.extra_scores).items()
    }
    if not uncertain_scores:
        raise RequestError("the request has no labels")
    return (
        sender,
        response_topic,
        VerificationRequest(payload.id, payload.audio, uncertain_scores, payload.deadline_seconds),
    )


def build_result_message(
    result: VerificationResult, response_topic: str, deadline_seconds: float = MAX_DEADLINE_SECONDS
) -> Message:
    payload = _ResultPayload(result.id, PROTOCOL_VERSION, dict(result.scores), result.caption, result.error)
    expiry_seconds = _compute_expiry_seconds(deadline_seconds)
    return Message(response_topic, msgspec.json.encode(payload), expiry_seconds=expiry_seconds)


def parse_result(payload: bytes) -> VerificationResult:
    """Return a result that has either scores or an error. Raise RequestError if `payload` is malformed."""
    header = _decode_payload(msgspec.json.decode, payload, _Header, "result")
    if header.version != PROTOCOL_VERSION:
        error = f"the worker's result is not in protocol version {PROTOCOL_VERSION}. Upgrade edgeguard on this device"
        return VerificationResult(header.id, error=error)
    result = _decode_payload(msgspec.json.decode, payload, _ResultPayload, "result")
    if result.error is not None:
        return VerificationResult(result.id, error=f"the worker returned an error: {sanitize_text(result.error)}")
    if not (result.scores and _are_probabilities(result.scores.values())):
        return VerificationResult(result.id, error="the worker's result has no scores, or a score outside 0 to 1")
    return VerificationResult(result.id, result.scores, sanitize_text(result.caption or "") or None)


def sanitize_text(text: str) -> str:
    """Return untrusted `text` as one printable line of at most MAX_TEXT_LENGTH characters."""
    printable = "".join(character if character.isprintable() else " " for character in text[:MAX_TEXT_LENGTH])
    return " ".join(printable.split())


def _decode_payload(
    decode: Callable[..., _Payload], payload: bytes, payload_type: type[_Payload], message_name: str
) -> _Payload:
    try:
        return decode(payload, type=payload_type)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise RequestError(f"the {message_name} is malformed") from None


def _are_probabilities(values: Iterable[float]) -> bool:
    return all(0 <= value <= 1 for value in values)


def _compute_expiry_seconds(deadline_seconds: float) -> int:
    # A broker counts expiry in whole seconds, so it may drop a message with an expiry of 1 immediately.
    return math.ceil(deadline_seconds) + 1
