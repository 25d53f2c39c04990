"""Settings changed at run time. They take precedence over the config file, and survive a restart."""

import msgspec

from edgeguard.config.schema import Config, Place, Rule
from edgeguard.detection.rules import OverrideKey, OverrideValue, RuleOverride, is_adjustable
from edgeguard.schemas.commands import HOME_ASSISTANT_ORIGIN, WEB_ORIGIN, ChangeRule
from edgeguard.storage.database import SETTING_KIND
from edgeguard.storage.startup_read import read_stored_values
from edgeguard.storage.state_store import StateStore


class Override(msgspec.Struct, frozen=True, omit_defaults=True):
    slug: str
    label: str
    key: OverrideKey
    value: OverrideValue
    config_value: OverrideValue = msgspec.field(name="in_file")
    """The config's value when the override was made. Editing that value in the file cancels the override."""
    origin: str = HOME_ASSISTANT_ORIGIN
    """The user interface that made it."""

    @property
    def record_key(self) -> str:
        return f"{self.slug}/{self.label}/{self.key}"

    def is_origin_enabled(self, config: Config) -> bool:
        """An override is suspended while its user interface is off, because nobody could see or undo it."""
        if self.origin == WEB_ORIGIN:
            return config.page is not None
        return self.origin != HOME_ASSISTANT_ORIGIN or bool(config.mqtt and config.home_assistant)

    def is_current(self, config: Config) -> bool:
        """Return True if the place still exists, and the config's value has not been edited since."""
        return is_adjustable(self.label, config.registry) and any(
            place.slug == self.slug and self._is_config_unedited(place.rules[self.label]) for place in config.places
        )

    def _is_config_unedited(self, rule: Rule) -> bool:
        # A custom sound enables its target label by default, which is not an edit of the config file.
        is_enabled_by_both = self.key == "enabled" and self.value is True and rule.is_implicit and rule.enabled
        return is_enabled_by_both or getattr(rule, self.key) == self.config_value


class OverrideStore:
    def __init__(self, store: StateStore) -> None:
        self.store = store
        stored_overrides = read_stored_values(store, SETTING_KIND, Override).values()
        self._overrides = {override.record_key: override for override in stored_overrides}

    def list_overrides(self, slug: str, config: Config) -> list[RuleOverride]:
        """Return the overrides of the place `slug` that are not suspended under `config`."""
        return [
            RuleOverride(override.label, override.key, override.value)
            for override in self._overrides.values()
            if override.slug == slug and override.is_origin_enabled(config)
        ]

    def apply_change(self, place: Place, change: ChangeRule, origin: str) -> None:
        config_value = getattr(place.rules[change.label], change.key)
        override = Override(place.slug, change.label, change.key, change.value, config_value, origin)
        if change.value == config_value:
            self._delete_override(override.record_key)
        elif override != self._overrides.get(override.record_key):
            self._overrides[override.record_key] = override
            self.store.put_record(SETTING_KIND, override.record_key, override)

    def delete_label(self, slug: str, label: str) -> None:
        for record_key, override in list(self._overrides.items()):
            if (override.slug, override.label) == (slug, label):
                self._delete_override(record_key)

    def delete_outdated(self, config: Config) -> None:
        for record_key, override in list(self._overrides.items()):
            if override.is_origin_enabled(config) and not override.is_current(config):
                self._delete_override(record_key)

    def _delete_override(self, record_key: str) -> None:
        if self._overrides.pop(record_key, None):
            self.store.put_record(SETTING_KIND, record_key, None)
