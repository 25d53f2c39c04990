from hypothesis import given
from hypothesis import strategies as st

from edgeguard.config.hours import ALL_HOURS, MODES
from edgeguard.config.schema import Rule
from edgeguard.detection.rules import RuleOverride, ScheduleState, resolve_rules
from tests.support.pipeline import DEFAULT_RULES, REGISTRY

thresholds = st.floats(0.01, 1)
hours = st.sampled_from([ALL_HOURS, "07:00-22:00", "22:00-07:00"])
modes = st.sampled_from([MODES, ("away",), ("home", "night")])
schedules = st.builds(ScheduleState, st.sampled_from(MODES), st.integers(0, 1439))
rule_tables = st.fixed_dictionaries(
    {
        label: st.builds(Rule, enabled=st.booleans(), threshold=thresholds, hours=hours, modes=modes)
        for label in REGISTRY
    }
)
override_labels = st.sampled_from([*REGISTRY, "smoke_alarm", "co_alarm", "unregistered"])
override_lists = st.lists(
    st.builds(RuleOverride, override_labels, st.just("enabled"), st.booleans())
    | st.builds(RuleOverride, override_labels, st.just("threshold"), thresholds)
    | st.builds(RuleOverride, override_labels, st.just("hours"), hours)
)


@given(rule_tables, override_lists, st.booleans(), schedules)
def test_resolve_rules_never_changes_smoke_or_co_rule(config_rules, overrides, is_muted, schedule):
    rules = resolve_rules(config_rules, overrides, is_muted, REGISTRY, schedule)
    assert rules.keys() == config_rules.keys()
    assert (rules["smoke_alarm"], rules["co_alarm"]) == (config_rules["smoke_alarm"], config_rules["co_alarm"])


@given(rule_tables, override_lists)
def test_resolve_rules_while_muted_enables_only_life_safety_labels(config_rules, overrides):
    rules = resolve_rules(config_rules, overrides, True, REGISTRY)
    assert {label for label, rule in rules.items() if rule.enabled} <= set(REGISTRY.life_safety_labels)


@given(schedules)
def test_resolve_rules_enables_label_only_in_both_its_mode_and_its_hours(schedule):
    config_rules = {"siren": Rule(enabled=True, modes=("away",), hours="22:00-07:00")}
    is_expected = schedule.mode == "away" and schedule.minute_of_day // 60 not in range(7, 22)
    assert resolve_rules(config_rules, [], False, REGISTRY, schedule)["siren"].enabled == is_expected


def test_resolve_rules_applies_last_override_and_changes_nothing_else():
    overrides = [RuleOverride("siren", "threshold", 0.2), RuleOverride("siren", "threshold", 0.8)]
    expected = {**DEFAULT_RULES, "siren": Rule(enabled=True, threshold=0.8)}
    assert resolve_rules(DEFAULT_RULES, overrides, False, REGISTRY) == expected
