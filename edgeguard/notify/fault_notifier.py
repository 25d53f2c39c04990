"""Queues a notification when a place cannot hear or see, and when it recovers."""

import secrets
from collections.abc import Sequence
from typing import Literal, TypeAlias

from edgeguard.config.schema import Place
from edgeguard.interfaces import SinkContext
from edgeguard.notify.faults import FaultState
from edgeguard.notify.notification import HEALTH_DETECTOR
from edgeguard.schemas.alerts import Alert
from edgeguard.storage.startup_read import read_stored_values

FAULT_KIND = "fault"
"""Marks a notified fault, so that its recovery is notified even after a restart."""

Sense: TypeAlias = Literal["hear", "see"]


class FaultNotifier:
    def __init__(self, destination_name: str, context: SinkContext) -> None:
        self._name, self._context = destination_name, context
        self._places: dict[str, Place] = {}
        self._states: dict[tuple[str, Sense], FaultState] = {}
        self._stored_keys = set(read_stored_values(context.store, FAULT_KIND, bool))

    def set_places(self, places: Sequence[Place]) -> None:
        self._places = {place.slug: place for place in places}
        sources: list[tuple[str, Sense]] = [(place.slug, "hear") for place in places if place.microphone]
        sources += [(place.slug, "see") for place in places if place.camera]
        self._states = {
            source: self._states.get(source) or FaultState(self._get_record_key(*source) in self._stored_keys)
            for source in sources
        }

    def set_error(self, slug: str, sense: Sense, error: str | None) -> None:
        if state := self._states.get((slug, sense)):
            state.set_error(error, self._context.get_time().uptime_seconds)
            self.run_timers()

    def run_timers(self) -> None:
        now_seconds = self._context.get_time().uptime_seconds
        for (slug, sense), state in self._states.items():
            if state.take_notification(now_seconds):
                self._queue_notification(self._places[slug], sense, state.error)

    def _get_record_key(self, slug: str, sense: Sense) -> str:
        return f"{self._name}/{slug}/{sense}"

    def _queue_notification(self, place: Place, sense: Sense, error: str | None) -> None:
        outbox, now, key = self._context.outbox, self._context.get_time(), self._get_record_key(place.slug, sense)
        # An older notification that arrived after this one would leave the user with the wrong state.
        for record in outbox.list_records():
            is_same_source = record.alert.place == place.slug and record.alert.label.endswith(sense)
            if is_same_source and record.alert.detector == HEALTH_DETECTOR:
                outbox.delete_record(record)
        self._stored_keys.discard(key)
        self._context.store.put_record(FAULT_KIND, key, True if error else None)
        source = place.microphone if sense == "hear" else place.camera
        alert = Alert(
            id=secrets.token_hex(8),
            label=f"cannot_{sense}" if error else f"can_{sense}",
            score=1.0,
            source=source.display_name if source else "",
            offset=0.0,
            reason=error or f"the {'microphone' if sense == 'hear' else 'camera'} works again after a fault",
            detector=HEALTH_DETECTOR,
            scores={},
            priority="high" if error else "normal",
            title=f"Cannot {sense}" if error else f"Can {sense} again",
        )
        outbox.add_ended_alert(alert.with_place_and_time(place, now), now)
