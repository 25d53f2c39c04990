import csv
import json
from datetime import datetime

import pytest

from edgeguard.cli import alerts
from edgeguard.cli.alerts_filter import parse_since
from edgeguard.cli.parser import build_parser
from edgeguard.errors import ConfigError
from edgeguard.storage.history_records import Outage
from tests.support.web import build_entry, open_history

FORMULA = '=HYPERLINK("a";"b"), küche'


@pytest.fixture
def run_alerts(tmp_path, write_config, capsys):
    """Returns a function that runs the command on a small history, and returns its lines."""
    open_history(tmp_path).save_items(
        [
            build_entry(0, "smoke_alarm", "Old Name", age_seconds=3 * 86_400),
            build_entry(1, "siren", "Living Room", age_seconds=7200),
            build_entry(2, "dog_bark", FORMULA, mark="a-9"),
            Outage("o", "living_room", "Living Room", "microphone", "-x", "2027-01-02T03:00:00", "2027-01-02T03:10:00"),
        ]
    )
    config_path = write_config(f"state_dir: {tmp_path}\nplaces: {{Living Room: }}")

    def run(*flags):
        assert alerts.main(build_parser().parse_args(["alerts", "-c", str(config_path), *flags])) == 0
        return capsys.readouterr().out.splitlines()

    return run


@pytest.mark.parametrize(
    ("flags", "expected_ids"),
    [
        ((), ["a-0", "a-1", "a-2"]),
        (("--since", "3h"), ["a-1", "a-2"]),
        (("--place", "Living Room", "--place", "old_name"), ["a-0", "a-1"]),
        (("--label", "Smoke alarm", "--label", "dog_bark"), ["a-0", "a-2"]),
        (("--label", "smoke_alarm", "--since", "2d"), []),
        (("--label", "doorbell"), []),
    ],
)
def test_alerts_with_filters_lists_matches_oldest_first(run_alerts, flags, expected_ids):
    assert [json.loads(line)["id"] for line in run_alerts("--json", *flags)] == expected_ids


def test_alerts_as_text_shows_peak_and_duration_or_says_that_none_match(run_alerts):
    assert run_alerts("--label", "siren")[0].endswith("living_room: Siren 0.90; peak 0.95, 4 s")
    assert run_alerts("--label", "cough")[0].startswith("There are no matching alerts in")


def test_alerts_as_csv_keeps_user_text_from_becoming_formula(run_alerts):
    *_, row = csv.DictReader(run_alerts("--csv"))
    assert (row["place_name"], row["status"]) == (f"'{FORMULA}", "suppressed by a-9")
    assert (row["peak_score"], row["duration_seconds"], row["level_dbfs"]) == ("0.95", "4.0", "-20.0")
    assert len(run_alerts("--csv", "--label", "cough")) == 1


def test_alerts_with_outages_lists_periods(run_alerts):
    assert run_alerts("--outages") == ["2027-01-02 03:00:00 to 2027-01-02 03:10:00  living_room, microphone: -x"]
    [row] = csv.DictReader(run_alerts("--outages", "--csv", "--since", "2027-01-02 03:05"))
    assert (row["duration_seconds"], row["reason"]) == ("600.0", "'-x")
    assert json.loads(run_alerts("--outages", "--json")[0])["duration"] == 600


def test_alerts_beyond_default_limit_says_so_and_csv_has_all(run_alerts, monkeypatch, caplog):
    monkeypatch.setattr(alerts, "DEFAULT_LIMIT", 2)
    assert len(run_alerts("--csv")) == 4 and not caplog.text
    assert [line.split()[0] for line in run_alerts()] == ["a-1", "a-2"] and "Only the newest 2" in caplog.text


@pytest.mark.parametrize(
    ("flags", "expected_error"),
    [
        (("--place", "livingroom"), "--place is 'livingroom'.*Choose from living_room"),
        (("--place", "\udcff"), "--place is"),
        (("--label", "smoke"), "--label is 'smoke'.*smoke_alarm"),
        (("--label", "siren", "--outages"), "cannot be combined"),
        *((("--since", text), "must be a date") for text in ("", "7", "last week", "2027-02-30", "9" * 400 + "d")),
    ],
)
def test_alerts_with_invalid_filter_names_it(run_alerts, flags, expected_error):
    with pytest.raises(ConfigError, match=expected_error):
        run_alerts(*flags)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("yesterday", "2027-01-30T00:00"),
        (" Today", "2027-01-31T00:00"),
        ("1.5h", "2027-01-31T10:30"),
        ("2027-01-02", "2027-01-02T00:00"),
        ("2027-01-02T03:04Z", "2027-01-02T03:04+00:00"),
    ],
)
def test_parse_since_accepts_words_ages_and_times(text, expected):
    assert parse_since(text, datetime(2027, 1, 31, 12)) == datetime.fromisoformat(expected).astimezone()
