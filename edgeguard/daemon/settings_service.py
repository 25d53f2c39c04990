"""Holds the settings that change at run time, whichever user interface changes them: the mode, mutes and overrides."""

import logging
import time
from collections.abc import Callable

from edgeguard.config.hours import Mode
from edgeguard.config.schema import Config, HomeAssistantConfig
from edgeguard.detection.rules import ScheduleState, is_adjustable, resolve_rules
from edgeguard.events import Timestamp
from edgeguard.interfaces import SettingsReported
from edgeguard.schemas.commands import ChangeRule
from edgeguard.storage.mode import read_mode, save_mode
from edgeguard.storage.overrides import OverrideStore
from edgeguard.storage.state_store import StateStore

log = logging.getLogger(__name__)


class SettingsService:
    """Runs on the main thread. Each method returns the resulting settings, for the caller to apply and dispatch."""

    def __init__(self, config: Config, store: StateStore, get_time: Callable[[], Timestamp]) -> None:
        self._config, self._get_time = config, get_time
        self._places = {place.slug: place for place in config.places}
        self._overrides = OverrideStore(store)
        self.mode = read_mode(store)
        self._minute_of_day = self._read_minute_of_day()
        self.mute_deadlines: dict[str, Timestamp] = {}
        """By slug: when the place's mute expires."""
        self._reported_settings: dict[str, SettingsReported] = {}

    def apply_config(self, config: Config, store: StateStore) -> list[SettingsReported]:
        self._config, self._places = config, {place.slug: place for place in config.places}
        if store is not self._overrides.store:
            self._overrides = OverrideStore(store)
            save_mode(store, self.mode)
        self._overrides.delete_outdated(config)
        for slug in self.mute_deadlines.keys() - self._places.keys():
            del self.mute_deadlines[slug]
        self._reported_settings.clear()
        return [self._resolve_settings(slug) for slug in self._places]

    def set_mode(self, mode: Mode) -> list[SettingsReported]:
        if mode != self.mode:
            log.info("the mode is %s", mode)
            self.mode = mode
            save_mode(self._overrides.store, mode)
        return [self._resolve_settings(slug) for slug in self._places]

    def set_muted(self, slug: str, is_muted: bool, minutes: float | None = None) -> SettingsReported:
        if is_muted != (slug in self.mute_deadlines):
            log.info("%s: %s", slug, "muted, except for smoke and CO alarms" if is_muted else "no longer muted")
        if is_muted:
            minutes = minutes or (self._config.home_assistant or HomeAssistantConfig()).mute_minutes
            self.mute_deadlines[slug] = self._get_time().subtract_seconds(-60 * minutes)
        else:
            self.mute_deadlines.pop(slug, None)
        return self._resolve_settings(slug)

    def change_rule(self, slug: str, change: ChangeRule, origin: str) -> SettingsReported:
        if is_adjustable(change.label, self._config.registry):
            self._overrides.apply_change(self._places[slug], change, origin)
        return self._resolve_settings(slug)

    def reset_rule(self, slug: str, label: str) -> SettingsReported:
        self._overrides.delete_label(slug, label)
        return self._resolve_settings(slug)

    def run_timers(self) -> list[SettingsReported]:
        """Return the settings of each place whose mute has expired, or whose rules the time of day has changed."""
        now = self._get_time()
        changes = [
            self.set_muted(slug, False)
            for slug, deadline in list(self.mute_deadlines.items())
            if now.get_seconds_since(deadline) >= 0
        ]
        if (minute_of_day := self._read_minute_of_day()) != self._minute_of_day:
            self._minute_of_day = minute_of_day
            for slug, previous_settings in list(self._reported_settings.items()):
                if (settings := self._resolve_settings(slug)) != previous_settings:
                    changes.append(settings)
        return changes

    def _read_minute_of_day(self) -> int:
        local_time = time.localtime(self._get_time().unix_seconds)
        return 60 * local_time.tm_hour + local_time.tm_min

    def _resolve_settings(self, slug: str) -> SettingsReported:
        config_rules, registry = self._places[slug].rules, self._config.registry
        overrides, is_muted = self._overrides.list_overrides(slug, self._config), slug in self.mute_deadlines
        schedule = ScheduleState(self.mode, self._minute_of_day)
        self._reported_settings[slug] = settings = SettingsReported(
            slug,
            unmuted_rules=resolve_rules(config_rules, overrides, False, registry),
            effective_rules=resolve_rules(config_rules, overrides, is_muted, registry, schedule),
            is_muted=is_muted,
            mode=self.mode,
            muted_until=self.mute_deadlines.get(slug),
        )
        return settings
