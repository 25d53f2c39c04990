import json

import soundfile
import soxr

from edgeguard.audio_types import SAMPLE_RATE_HZ
from tests.support.custom_sounds import record_take
from tests.support.pipeline import run_edgeguard


def write_take(path, seed, rate_hz=SAMPLE_RATE_HZ):
    soundfile.write(path, soxr.resample(record_take(seed), SAMPLE_RATE_HZ, rate_hz), rate_hz)
    return path


def list_labels(*arguments):
    lines = run_edgeguard("sounds", "list", "--json", *arguments).stdout.splitlines()
    return {row["label"]: row for row in map(json.loads, lines)}


def test_sound_from_files_of_any_format_is_listed_scanned_and_removed(tmp_path, write_config):
    config = "-c", write_config(f"state_dir: {tmp_path / 'state'}\n")
    formats = (("a.wav", 44_100), ("b.flac", 16_000), ("c.ogg", 48_000))
    files = [write_take(tmp_path / name, seed, rate_hz) for seed, (name, rate_hz) in enumerate(formats)]
    result = run_edgeguard("sounds", "add", "Front door", *files, *config)
    assert (result.returncode, result.stderr) == (0, "") and "It raises front_door." in result.stdout
    row = list_labels(*config)["front_door"]
    assert (row["title"], row["kind"], row["enabled"], row["measured"]) == ("Front door", "custom", True, False)
    alert = json.loads(run_edgeguard("scan", "--json", write_take(tmp_path / "d.wav", 11), *config).stdout)
    assert (alert["label"], alert["title"]) == ("front_door", "Front door")
    assert run_edgeguard("sounds", "remove", "Front door", *config).returncode == 0
    assert not any((tmp_path / "state/sounds").iterdir())


def test_list_tells_which_labels_are_on_and_measured(write_config):
    rows = list_labels("--all", "-c", write_config("sounds: {thunder: on}"))
    states = {
        label: (rows[label]["enabled"], rows[label]["measured"]) for label in ("siren", "doorbell", "thunder", "owl")
    }
    assert states == {"siren": (True, True), "doorbell": (False, True), "thunder": (True, False), "owl": (False, False)}
    assert "fire_alarm" in rows["smoke_alarm"]["aliases"] and "fire_alarm" not in rows


def test_file_that_is_not_audio_is_named_in_the_error(tmp_path):
    (tmp_path / "notes.wav").write_text("not audio")
    result = run_edgeguard("sounds", "add", "gate", *[tmp_path / "notes.wav"] * 3)
    assert result.returncode == 1 and "notes.wav" in result.stderr
