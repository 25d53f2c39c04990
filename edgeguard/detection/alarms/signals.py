"""The types of the entries in `table.py`, and of a match with one."""

from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import NamedTuple, SupportsFloat, TypeAlias

SMOKE_ALARM = "smoke_alarm"
CO_ALARM = "co_alarm"
LOW_BATTERY_CHIRP = "low_battery_chirp"

Range: TypeAlias = tuple[float, float]
"""A minimum and a maximum, both inclusive."""

AMBIGUITY_NOTE = "may be a smoke alarm or a CO alarm"


class Provenance(Enum):
    """Where an entry's figures come from."""

    DOCUMENTED = "documented"
    """Read in a standard, a building code or a manufacturer's manual."""
    APPROXIMATE = "approximate"
    """Measured in recordings, or taken at second hand."""


class SoundKind(IntEnum):
    """What is known of the recent audio. It sets how much `ClassifierGate` asks of the classifier."""

    EXPLAINED = 0
    """A harmless sound, or a smoke alarm that is raised already."""
    SPARSE = 1
    """Brief beeps, such as those of a fridge's door or a CO alarm."""
    UNKNOWN = 2
    REGULAR = 3
    """A regular, sustained sound that matches no signal."""


class Segment(NamedTuple):
    """A linear sweep, or a steady tone if the frequencies are equal. A frequency of 0 is a pause."""

    start_hz: float
    end_hz: float
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Signal:
    name: str
    """A noun phrase for the alert's reason."""
    label: str | None = SMOKE_ALARM
    """The label to raise. None marks a harmless signal."""
    is_ambiguous: bool = False
    """Whether both smoke alarms and CO alarms sound like this."""
    provenance: Provenance
    source: str

    @property
    def raised_labels(self) -> tuple[str, ...]:
        """`label`, and `smoke_alarm` too if a CO alarm's signal may be a smoke alarm's."""
        if self.label == CO_ALARM and self.is_ambiguous:
            return SMOKE_ALARM, CO_ALARM
        return (self.label,) if self.label else ()


@dataclass(frozen=True, kw_only=True)
class PulseSignal(Signal):
    """Groups of equal pulses, identified by their rhythm. The pulses may have any pitch, and may sweep."""

    pulse_count: int
    interval_seconds: Range
    """From the start of one pulse to the start of the next."""
    cycle_seconds: Range
    """From the start of one group to the start of the next."""
    long_cycle_seconds: tuple[Range, ...] = ()
    """Further cycles that are accepted in the piezo band."""


@dataclass(frozen=True, kw_only=True)
class ContourSignal(Signal):
    """A cycle of tones and sweeps, identified by its fundamental frequency over time."""

    segments: tuple[Segment, ...]
    pitch_tolerance: float = 0.06
    tempo_tolerance: float = 0.12

    @property
    def cycle_seconds(self) -> float:
        return sum(segment.seconds for segment in self.segments)

    @property
    def steady_pitches_hz(self) -> list[float]:
        """The distinct pitches of a signal that has no sweep. Empty for any other."""
        if any(segment.start_hz != segment.end_hz for segment in self.segments):
            return []
        return sorted({segment.start_hz for segment in self.segments} - {0})


@dataclass(frozen=True)
class Match:
    """Evidence that `signal` is sounding."""

    signal: Signal
    frequency_hz: float
    """The strongest frequency."""
    hold_seconds: float
    """The time within which the next match is due if the signal continues."""

    def build_description(self) -> str:
        """Return a noun phrase for the alert's reason."""
        notes = [] if isinstance(self.signal, ContourSignal) else [f"{self.frequency_hz / 1000:.1f} kHz"]
        if self.signal.is_ambiguous:
            notes.append(AMBIGUITY_NOTE)
        return f"{self.signal.name} ({'; '.join(notes)})" if notes else self.signal.name


def is_in_range(value: SupportsFloat, limits: Range) -> bool:
    return limits[0] <= float(value) <= limits[1]
