"""Turns health reports into the history's outages."""

import secrets
from collections.abc import Collection
from typing import Literal

from msgspec.structs import replace

from edgeguard.config.schema import Place
from edgeguard.events import Timestamp
from edgeguard.schemas.alerts import format_timestamp
from edgeguard.storage.history import LastRun
from edgeguard.storage.history_records import EVERY_PLACE, Outage

MERGE_WINDOW_SECONDS = 60.0
"""A source that fails again within this time continues its outage, so that a loose cable cannot fill the history."""
MIN_DOWNTIME_SECONDS = 10.0
"""A quicker restart is not recorded, just as a source's shorter interruption is not reported."""


class OutageRecorder:
    """Each method returns the outages that it has changed."""

    def __init__(self) -> None:
        self._latest_outages: dict[tuple[str, str], tuple[Outage, Timestamp]] = {}
        """By slug and source, each with the time of its last change."""

    def list_open_outages(self) -> list[Outage]:
        return [outage for outage, _ in self._latest_outages.values() if outage.end is None]

    def record_health(
        self, place: Place, source: Literal["microphone", "camera"], error: str | None, now: Timestamp
    ) -> list[Outage]:
        previous, changed_at = self._latest_outages.get((place.slug, source), (None, now))
        if previous and previous.end is None:
            if error:
                return []
            outage = replace(previous, end=format_timestamp(now))
        elif not error:
            return []
        elif previous and now.get_seconds_since(changed_at) < MERGE_WINDOW_SECONDS:
            outage = replace(previous, end=None, interruption_count=previous.interruption_count + 1)
        else:
            outage = Outage(secrets.token_hex(8), place.slug, place.name, source, error, format_timestamp(now))
        self._latest_outages[place.slug, source] = outage, now
        return [outage]

    def retain_places(self, places: Collection[Place], now: Timestamp) -> list[Outage]:
        """End the outages of the sources that are not among those of `places`."""
        sources = {(place.slug, "microphone") for place in places if place.microphone}
        sources |= {(place.slug, "camera") for place in places if place.camera}
        removed_outages = [self._latest_outages.pop(key)[0] for key in self._latest_outages.keys() - sources]
        return [replace(outage, end=format_timestamp(now)) for outage in removed_outages if outage.end is None]


def build_downtime_outages(last_run: LastRun | None, now: Timestamp) -> list[Outage]:
    """Return the outage between the previous run and the one that starts `now`, if there was one."""
    if last_run is None:
        return []
    if last_run.stopped_at_unix_seconds is None:
        # An idle daemon writes nothing, so the time of its death is not on the disk.
        reason = "edgeguard started after a crash or a power cut. It is not known for how long it was down"
        return [Outage(secrets.token_hex(8), EVERY_PLACE, None, "daemon", reason, format_timestamp(now))]
    if (downtime_seconds := now.unix_seconds - last_run.stopped_at_unix_seconds) < MIN_DOWNTIME_SECONDS:
        return []
    start, end = format_timestamp(now.subtract_seconds(downtime_seconds)), format_timestamp(now)
    return [Outage(secrets.token_hex(8), EVERY_PLACE, None, "daemon", "edgeguard was stopped", start, end)]
