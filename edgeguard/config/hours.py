"""The values of a rule's `modes` and `hours`."""

import re
from functools import lru_cache
from typing import Literal, TypeAlias, get_args

Mode: TypeAlias = Literal["home", "away", "night"]
MODES: tuple[Mode, ...] = get_args(Mode)
DEFAULT_MODE: Mode = "home"

MINUTES_PER_DAY = 24 * 60
ALL_HOURS = "00:00-24:00"
MAX_HOUR_RANGES = 8
HOURS_FORMAT = f'up to {MAX_HOUR_RANGES} ranges whose start and end differ, such as "22:00-06:30, 13:00-15:00"'

_RANGE = re.compile(r"\s*([01]?\d|2[0-3]):([0-5]\d)\s*[-\u2013]\s*([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)\s*", re.ASCII)


@lru_cache(maxsize=256)
def parse_hours(text: str) -> tuple[tuple[int, int], ...]:
    """Return each range in `text` as (start, end), in minutes since midnight. Raise ValueError for invalid text."""
    matches = [_RANGE.fullmatch(part) for part in text.split(",", MAX_HOUR_RANGES - 1)]
    ranges = [(60 * int(match[1]) + int(match[2]), 60 * int(match[3]) + int(match[4])) for match in matches if match]
    if len(ranges) < len(matches) or any(start == end for start, end in ranges):
        raise ValueError(f"hours must be {HOURS_FORMAT}")
    return tuple(ranges)


def normalize_hours(text: str) -> str:
    """Return `text` in the form "07:00-09:00, 17:00-22:00". Raise ValueError for invalid text."""
    return ", ".join(
        "-".join(f"{minute // 60:02}:{minute % 60:02}" for minute in bounds) for bounds in parse_hours(text)
    )


def is_within_hours(hours: str, minute_of_day: int) -> bool:
    """A range includes its start and excludes its end. If its end is before its start, it spans midnight."""
    return any(
        start <= minute_of_day < end if start < end else not end <= minute_of_day < start
        for start, end in parse_hours(hours)
    )
