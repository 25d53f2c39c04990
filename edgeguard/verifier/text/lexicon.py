"""Scores a caption by its cosine similarity to the terms of a lexicon, and matches its clauses to classes."""

import codecs
import functools
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypeAlias

import msgspec
import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.errors import ConfigError
from edgeguard.labels import LabelRegistry
from edgeguard.verifier.text.captioner import get_label_phrase

DEFAULT_LEXICON_PATH = Path(__file__).with_name("lexicon.json")
MAX_LEXICON_BYTES = 65_536

_DEFAULT_EVENT_WEIGHT = 1.0
_MAX_MODIFIER_SCORE = 3.0
_MAX_CLAUSES = 8
_EMBEDDING_CACHE_SIZE = 4096
_CLAUSE_SEPARATOR = re.compile(r"[,;.]|\b(?:and|while|then|as|followed by|before|after|with)\b", re.IGNORECASE)

_Terms: TypeAlias = Annotated[list[str], msgspec.Meta(min_length=1)]
_EmbeddedEntry: TypeAlias = tuple[float, Float32Array]
"""An entry's weight, and the embeddings of its terms."""


class LexiconEntry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    weight: Annotated[float, msgspec.Meta(ge=-10, le=10)]
    terms: _Terms


class Lexicon(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The format of the file that `worker.lexicon` names."""

    events: Annotated[dict[str, LexiconEntry], msgspec.Meta(min_length=1)]
    """By label."""
    intensity: dict[str, LexiconEntry]
    context: dict[str, LexiconEntry]
    media: dict[str, LexiconEntry]
    background: dict[str, _Terms] = msgspec.field(name="everyday")
    """Background classes. Without them, the nearest class of every clause would be a danger."""


@dataclass(frozen=True)
class SimilarityThresholds:
    """The minimum cosine similarity of each kind of match."""

    alignment: float
    event: float
    modifier: float


PROFILES = {
    "low": SimilarityThresholds(0.35, 0.38, 0.35),
    "medium": SimilarityThresholds(0.40, 0.42, 0.38),
    "strict": SimilarityThresholds(0.45, 0.48, 0.42),
}
"""The keys are the values of `worker.profile`."""


def read_lexicon(path: Path = DEFAULT_LEXICON_PATH) -> Lexicon:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_LEXICON_BYTES + 1)
        if len(content) > MAX_LEXICON_BYTES:
            raise ConfigError(f"{path}: the lexicon exceeds the limit of {MAX_LEXICON_BYTES // 1024} KiB.")
        return msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8), type=Lexicon)
    except OSError as error:
        raise ConfigError(f"{path}: cannot read the lexicon: {error.strerror}.") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ConfigError(f"{path}: invalid lexicon: {error}. For the format, see {DEFAULT_LEXICON_PATH}.") from None


def add_missing_events(lexicon: Lexicon, registry: LabelRegistry) -> Lexicon:
    """Return `lexicon` with an event for each model label that has none. Its only term is the label's phrase."""
    missing_events = {
        label: LexiconEntry(_DEFAULT_EVENT_WEIGHT, [get_label_phrase(label, registry)])
        for label in registry.model_labels
        if label not in lexicon.events
    }
    return msgspec.structs.replace(lexicon, events=lexicon.events | missing_events)


class LexiconScorer:
    def __init__(
        self, lexicon: Lexicon, thresholds: SimilarityThresholds, embed_text: Callable[[str], Float32Array]
    ) -> None:
        self._thresholds = thresholds
        self._embed_text = functools.lru_cache(_EMBEDDING_CACHE_SIZE)(embed_text)
        self._events = dict(zip(lexicon.events, self._embed_entries(lexicon.events.values()), strict=True))
        self._modifiers = self._embed_entries([*lexicon.intensity.values(), *lexicon.context.values()])
        self._media = self._embed_entries(lexicon.media.values())
        event_terms = {label: entry.terms for label, entry in lexicon.events.items()}
        terms_by_class: Mapping[str, list[str]] = lexicon.background | event_terms
        self._term_classes = [class_name for class_name, terms in terms_by_class.items() for _ in terms]
        self._term_embeddings = self._embed_terms(term for terms in terms_by_class.values() for term in terms)

    def score_caption(self, caption: str) -> float:
        """Return a positive score if `caption` describes a danger. If it matches no event, return 0."""
        embedding = self._embed_text(caption)
        event_scores = {
            label: _sum_matches([entry], embedding, self._thresholds.event) for label, entry in self._events.items()
        }
        # An event must also match a clause. Any two sentences about sound have some similarity, so that snoring and
        # hammering would otherwise count as dangers.
        event_score = sum(
            (score for label, score in event_scores.items() if score and label in self.match_classes(caption)), 0.0
        )
        modifier_score = _sum_matches(self._modifiers, embedding, self._thresholds.modifier)
        modifier_score = min(max(modifier_score, -_MAX_MODIFIER_SCORE), _MAX_MODIFIER_SCORE)
        media_score = _sum_matches(self._media, embedding, self._thresholds.modifier)
        return event_score and event_score + modifier_score + media_score

    def find_nearest_class(self, text: str) -> tuple[str, float]:
        """Return the class of the term that is most similar to `text`, and that similarity."""
        similarities = self._term_embeddings @ self._embed_text(text)
        return self._term_classes[similarities.argmax()], float(similarities.max())

    def match_classes(self, caption: str) -> set[str]:
        """Return the nearest class of each clause of `caption`, where it reaches the alignment threshold."""
        clauses = [clause for part in _CLAUSE_SEPARATOR.split(caption) if (clause := part.strip())]
        matches = map(self.find_nearest_class, clauses[:_MAX_CLAUSES])
        return {class_name for class_name, similarity in matches if similarity >= self._thresholds.alignment}

    def _embed_entries(self, entries: Iterable[LexiconEntry]) -> list[_EmbeddedEntry]:
        return [(entry.weight, self._embed_terms(entry.terms)) for entry in entries]

    def _embed_terms(self, terms: Iterable[str]) -> Float32Array:
        return np.stack([self._embed_text(term) for term in terms])


def _sum_matches(entries: list[_EmbeddedEntry], embedding: Float32Array, min_similarity: float) -> float:
    """Sum weight times similarity over `entries`. Each uses only its nearest term, so synonyms add no weight."""
    matches = ((weight, float((term_embeddings @ embedding).max())) for weight, term_embeddings in entries)
    return float(sum(weight * similarity for weight, similarity in matches if similarity >= min_similarity))
