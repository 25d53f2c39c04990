"""The routes that read and change the mode, the mute and each sound's rule."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import msgspec

from edgeguard.config.hours import Mode
from edgeguard.config.schema import Place, Rule
from edgeguard.detection.rules import is_adjustable
from edgeguard.errors import CommandError
from edgeguard.labels import LabelSpec
from edgeguard.schemas.commands import WEB_ORIGIN, Command, Mute, RaiseTest, ResetRule, SetMode, create_rule_change
from edgeguard.storage.history_records import HistoryEntry
from edgeguard.storage.history_timeline import TimelineFilter
from edgeguard.web.api_handler import ApiHandler
from edgeguard.web.near_misses import MIN_SCORE
from edgeguard.web.state import StatusSnapshot

PEAK_WINDOW_DAYS = 30
MAX_PEAK_COUNT = 500


class _ModeBody(msgspec.Struct, forbid_unknown_fields=True):
    mode: Mode


class _MuteBody(msgspec.Struct, forbid_unknown_fields=True):
    minutes: float | None = None


class _RuleBody(msgspec.Struct, forbid_unknown_fields=True):
    enabled: bool | None = None
    threshold: float | None = None
    hours: str | None = None


class _CommandHandler(ApiHandler):
    def submit_commands(self, *commands: Command) -> None:
        """Send `commands` to the query's `place`, or to every place. The next poll shows their result."""
        slug = self.get_query_argument("place", "")
        self.select_places(slug)
        for command in commands:
            self.context.controller.submit_command(slug or None, command, WEB_ORIGIN)
        self.set_status(204)


class ModeHandler(_CommandHandler):
    def put(self) -> None:
        self.submit_commands(SetMode(self.decode_body(_ModeBody).mode))


class MuteHandler(_CommandHandler):
    def put(self) -> None:
        try:
            self.submit_commands(Mute(True, self.decode_body(_MuteBody).minutes))
        except CommandError as error:
            raise self.reject_with_error(400, error) from None

    def delete(self) -> None:
        self.submit_commands(Mute(False))


class TestAlertHandler(_CommandHandler):
    def post(self) -> None:
        if not self.get_query_argument("place", ""):
            raise self.reject_request(400, "place must name the place that raises the test alert.")
        self.submit_commands(RaiseTest())


class RuleHandler(_CommandHandler):
    def put(self, label: str) -> None:
        """No value is applied unless all are valid."""
        values = {
            key: value
            for key, value in msgspec.structs.asdict(self.decode_body(_RuleBody)).items()
            if value is not None
        }
        try:
            changes = [create_rule_change(label, key, value, self.config.registry) for key, value in values.items()]
        except CommandError as error:
            raise self.reject_with_error(400, error) from None
        self.submit_commands(*changes)

    def delete(self, label: str) -> None:
        if not is_adjustable(label, self.config.registry):
            raise self.reject_request(400, "That label is unknown, or can be changed only in the config file.")
        self.submit_commands(ResetRule(label))


class RuleListHandler(ApiHandler):
    def get(self) -> None:
        """Return the rules of the query's `place`. For every place, return the first one's and which keys differ."""
        status, places = self.context.get_status(), self.select_places(self.get_query_argument("place", ""))
        labels_by_place = [(place, set(place.labels)) for place in places]
        self.write_json(
            [
                _build_rule_payload(spec, label_places, status)
                for label, spec in status.config.registry.items()
                if (label_places := [place for place, labels in labels_by_place if label in labels])
            ]
        )


class PeakScoreHandler(ApiHandler):
    async def get(self, label: str) -> None:
        """Return the peak scores of the label's recent alerts, and of the sounds that raised none."""
        slug, since = self.get_query_argument("place", ""), datetime.now().astimezone() - timedelta(PEAK_WINDOW_DAYS)
        places, history = self.select_places(slug), self.context.history
        item_filter = TimelineFilter([slug] if slug else [], [label], since)
        page = await self.run_blocking(partial(history.writer.timeline.read_page, item_filter, MAX_PEAK_COUNT))
        entries = [item for item in page.items if isinstance(item, HistoryEntry) and not item.alert.mark]
        marked_ids = {mark.alert.id for mark in history.snapshot.marks}
        list_near_misses = self.context.live_feed.list_near_misses
        self.write_json(
            {
                "alerts": [entry.peak_score for entry in entries if entry.id not in marked_ids],
                "false_alarms": [entry.peak_score for entry in entries if entry.id in marked_ids],
                "near_misses": [score for place in places for score in list_near_misses(place.slug, label)],
                "min_near_miss_score": MIN_SCORE,
                "days": PEAK_WINDOW_DAYS,
                "is_truncated": page.next_cursor is not None,
            }
        )


def _build_rule_payload(spec: LabelSpec, places: Sequence[Place], status: StatusSnapshot) -> dict[str, Any]:
    def get_rule(place: Place, is_effective: bool = False) -> Rule:
        if settings := status.settings.get(place.slug):
            rules = settings.effective_rules if is_effective else settings.unmuted_rules
            return rules.get(spec.name, place.rules[spec.name])
        return place.rules[spec.name]

    rules = list(map(get_rule, places))
    return {
        "label": spec.name,
        "title": status.config.registry.get_title(spec.name),
        "kind": "camera" if spec.source == "camera" else spec.kind,
        "is_locked": spec.life_safety,
        "is_overridden": any(rule != place.rules[spec.name] for place, rule in zip(places, rules, strict=True)),
        "is_paused": not any(get_rule(place, is_effective=True).enabled for place in places),
        "enabled_count": sum(rule.enabled for rule in rules),
        "place_count": len(places),
        "threshold": rules[0].threshold,
        "hours": rules[0].hours,
        "modes": rules[0].modes,
        "differs": len({(rule.threshold, rule.hours, rule.modes) for rule in rules}) > 1,
    }
