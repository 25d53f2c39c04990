import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeguard.config.hours import ALL_HOURS, MINUTES_PER_DAY, is_within_hours, normalize_hours
from edgeguard.errors import ConfigError

minutes = st.integers(0, MINUTES_PER_DAY - 1)


def format_minute(minute):
    return "{}:{:02}".format(*divmod(minute % MINUTES_PER_DAY, 60))


@given(minutes, st.integers(1, MINUTES_PER_DAY - 1), minutes)
def test_range_covers_its_length_from_its_start(start, length, minute):
    hours = normalize_hours(f"{format_minute(start)} - {format_minute(start + length)}")
    assert is_within_hours(hours, minute) == ((minute - start) % MINUTES_PER_DAY < length)
    assert is_within_hours(hours, start) and not is_within_hours(hours, (start + length) % MINUTES_PER_DAY)
    assert is_within_hours(ALL_HOURS, minute) and normalize_hours(hours) == hours


def test_rule_takes_schedule_keys_and_place_inherits_them(load_text):
    config = load_text(
        "sounds:\n  siren:\n    hours: 7:00-9:30,22:00-24:00\n    modes: [night, Away]\n    priority: critical\n"
        "places: {hall: {sounds: {siren: {modes: home}}}}\n"
    )
    rule = config.places[0].rules["siren"]
    assert (rule.hours, rule.modes, rule.priority) == ("07:00-09:30, 22:00-24:00", ("home",), "critical")
    assert config.rules["siren"].modes == ("away", "night")


@pytest.mark.parametrize(
    "setting",
    [
        *(f"hours: '{hours}'" for hours in ("7-22", "07:00", "07:00-07:00", "24:00-01:00", "07:00-24:01", "7:60-9:00")),
        "hours: '" + ",".join(["01:00-02:00"] * 9) + "'",
        *("modes: []", "modes: [vacation]", "modes: {away: on}", "priority: urgent", "cooldown_seconds: -1"),
    ],
)
def test_invalid_value_is_refused_with_its_key(load_text, setting):
    with pytest.raises(ConfigError, match=f"line 1: sounds.siren.{setting.partition(':')[0]}"):
        load_text(f"sounds: {{siren: {{{setting}}}}}")


@pytest.mark.parametrize("label", ["smoke_alarm", "co_alarm"])
@pytest.mark.parametrize("setting", ["hours: '07:00-08:00'", "modes: away", "priority: normal", "cooldown_seconds: 60"])
def test_life_safety_label_takes_no_schedule(load_text, label, setting):
    with pytest.raises(ConfigError, match=f"{label}.{setting.partition(':')[0]}"):
        load_text(f"places: {{hall: {{sounds: {{{label}: {{{setting}}}}}}}}}")
