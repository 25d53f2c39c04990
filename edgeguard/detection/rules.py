"""Computes the rules in force. The only module that decides which labels a mute, a schedule or an override affects."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from msgspec.structs import replace

from edgeguard.config.hours import Mode, is_within_hours
from edgeguard.config.schema import Rule, Rules
from edgeguard.labels import LabelRegistry

OverrideKey: TypeAlias = Literal["enabled", "threshold", "hours"]
OverrideValue: TypeAlias = bool | float | str


@dataclass(frozen=True)
class RuleOverride:
    """A run-time value for one key of one label's rule."""

    label: str
    key: OverrideKey
    value: OverrideValue


@dataclass(frozen=True)
class ScheduleState:
    """What a rule's `modes` and `hours` are compared with."""

    mode: Mode
    minute_of_day: int
    """As a local wall clock shows it."""

    def allows_rule(self, rule: Rule) -> bool:
        return self.mode in rule.modes and is_within_hours(rule.hours, self.minute_of_day)


def is_adjustable(label: str, registry: LabelRegistry) -> bool:
    """Return True if a run-time setting can affect `label`. Only the config file changes a smoke or CO alarm."""
    return label in registry and not registry[label].life_safety


def resolve_rules(
    config_rules: Rules,
    overrides: Iterable[RuleOverride],
    is_muted: bool,
    registry: LabelRegistry,
    schedule: ScheduleState | None = None,
) -> Rules:
    """Return `config_rules` with `overrides` applied in order, and then the mute and `schedule`, if given.

    The rule of a life-safety label is always returned unchanged.
    """
    changes: dict[str, dict[str, Any]] = {label: {} for label in config_rules if is_adjustable(label, registry)}
    for override in overrides:
        if override.label in changes:
            changes[override.label][override.key] = override.value
    rules = dict(config_rules)
    for label, label_changes in changes.items():
        rule = replace(rules[label], **label_changes)
        is_suspended = is_muted or (schedule is not None and not schedule.allows_rule(rule))
        rules[label] = replace(rule, enabled=False) if is_suspended else rule
    return rules
