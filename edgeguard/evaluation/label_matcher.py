"""Maps directory and class names to labels."""

import difflib
import unicodedata
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from edgeguard.sources.display import sanitize_file_name

_MIN_NEAR_MISS_SIMILARITY = 0.8
_MAX_COMPARED_LENGTH = 64


class NearMiss(NamedTuple):
    name: str
    label: str


class LabelMatcher:
    """Matches a name to a label or a synonym, ignoring case, separators, digits and a plural `s`."""

    def __init__(self, labels: Iterable[str], labels_by_synonym: Mapping[str, str]) -> None:
        self.labels = tuple(dict.fromkeys(labels))
        self._labels_by_name: dict[str, str] = {}
        self._labels_by_exact_key: dict[str, str] = {}
        """Tried first, because labels and classes may differ only in their digits."""
        self.add_synonyms({label: label for label in self.labels})
        self.add_synonyms(labels_by_synonym)

    def add_synonyms(self, labels_by_synonym: Mapping[str, str]) -> None:
        """A name that already matches a label keeps it."""
        for name, label in labels_by_synonym.items():
            self._labels_by_exact_key.setdefault(build_exact_key(name), label)
            if normalized_name := _normalize_name(name):
                self._labels_by_name.setdefault(normalized_name, label)

    def override_names(self, labels_by_name: Mapping[str, str]) -> None:
        """Match these names, ignoring only case and separators, in preference to any other."""
        self._labels_by_exact_key |= {build_exact_key(name): label for name, label in labels_by_name.items()}

    def find_label(self, names: Iterable[str]) -> str | None:
        """Return the label of the first of `names` that matches one."""
        for name in names:
            if label := self._labels_by_exact_key.get(build_exact_key(name)):
                return label
            if label := self._labels_by_name.get(_normalize_name(name)):
                return label
        return None

    def find_near_miss(self, names: Iterable[str]) -> NearMiss | None:
        """Return the first of `names` that is similar to a label, with that label."""
        for name in names:
            normalized_name = _normalize_name(name[:_MAX_COMPARED_LENGTH])
            similarity, label = max(
                (_compute_similarity(normalized_name, known_name, known_name != _normalize_name(label)), label)
                for known_name, label in self._labels_by_name.items()
            )
            if similarity >= _MIN_NEAR_MISS_SIMILARITY:
                return NearMiss(sanitize_file_name(name), label)
        return None


def build_exact_key(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFC", name).casefold())) or name


def _normalize_name(name: str) -> str:
    return "".join(filter(str.isalpha, name.casefold())).removesuffix("s")


def _compute_similarity(name: str, known_name: str, is_synonym: bool) -> float:
    if name.endswith("alarm") and known_name.endswith("alarm"):
        # The common suffix would make `clock_alarm` and `car_alarm` look like misspellings of `co_alarm`.
        name, known_name = name.removesuffix("alarm"), known_name.removesuffix("alarm")
    matcher = difflib.SequenceMatcher(None, name, known_name)
    ratio = matcher.ratio() if matcher.quick_ratio() >= _MIN_NEAR_MISS_SIMILARITY else 0.0
    is_anagram = sorted(name.replace("s", "")) == sorted(known_name.replace("s", ""))
    # A part of a synonym says little: `engine` is in `fire engine siren`.
    is_substring = not is_synonym and min(len(name), len(known_name)) > 3 and (name in known_name or known_name in name)
    return max(_MIN_NEAR_MISS_SIMILARITY, ratio) if is_anagram or is_substring else ratio
