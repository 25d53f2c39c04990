"""Converts the flags of `edgeguard alerts` to a filter. A misspelled name is an error, and not an empty list."""

import re
from argparse import Namespace
from collections.abc import Mapping
from datetime import datetime, timedelta

from edgeguard import labels
from edgeguard.config.schema import Config, create_slug
from edgeguard.errors import ConfigError
from edgeguard.storage.history_records import OUTAGE_LABEL, parse_time
from edgeguard.storage.history_timeline import Timeline, TimelineFilter

_SECONDS_BY_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DAYS_AGO_BY_WORD = {"today": 0, "yesterday": 1}


def build_filter(arguments: Namespace, config: Config, timeline: Timeline) -> TimelineFilter:
    places, label_names = [], [OUTAGE_LABEL] if arguments.outages else []
    if arguments.place:
        slugs = {slug: slug for slug in (*(place.slug for place in config.places), *timeline.list_values("place"))}
        places = [_resolve_name("--place", name, create_slug(name), slugs) for name in arguments.place]
    if arguments.label:
        if arguments.outages:
            raise ConfigError("--label cannot be combined with --outages, because an outage has no label.")
        known_labels = [*config.registry, *labels.load_household_labels(), labels.TEST, *timeline.list_values("label")]
        labels_by_key = {create_slug(config.registry.get_title(label)): label for label in known_labels}
        labels_by_key |= {label: label for label in known_labels}
        label_names = [_resolve_name("--label", name, create_slug(name), labels_by_key) for name in arguments.label]
    since = None if arguments.since is None else parse_since(arguments.since, datetime.now())
    return TimelineFilter(places, label_names, since)


def parse_since(text: str, now: datetime) -> datetime:
    """Return the time that `text` names. A time without an offset is local, as is `now`."""
    word = text.strip().lower()
    try:
        if word in _DAYS_AGO_BY_WORD:
            return datetime.combine(now.date() - timedelta(_DAYS_AGO_BY_WORD[word]), datetime.min.time()).astimezone()
        if match := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", word):
            return now.astimezone() - timedelta(seconds=float(match[1]) * _SECONDS_BY_UNIT[match[2]])
        return parse_time(text.strip())
    except (ValueError, OverflowError):
        raise ConfigError(
            f"--since is {text[:40]!r}, but must be a date (2027-01-31), a time (2027-01-31T22:00), an age in s, m, h, "
            "d or w (7d), `today` or `yesterday`."
        ) from None


def _resolve_name(flag: str, name: str, key: str, values_by_key: Mapping[str, str]) -> str:
    if key not in values_by_key:
        choices = ", ".join(dict.fromkeys(values_by_key.values()))
        raise ConfigError(
            f"{flag} is {name[:80]!r}, which is in neither the config nor the history. Choose from {choices}."
        )
    return values_by_key[key]
