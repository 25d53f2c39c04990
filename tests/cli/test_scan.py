import csv
import fcntl
import json
import os
import pty
import struct
import subprocess
import sys
import termios

import pytest

from edgeguard.cli import progress
from edgeguard.labels import load_registry
from edgeguard.sources.synthetic import synthesize_smoke_alarm
from tests.support.commands import run_in_process
from tests.support.pipeline import run_edgeguard
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst, write_audio_file
from tools.testing.process import EDGEGUARD_COMMAND


@pytest.fixture
def alarm_file(tmp_path):
    return write_audio_file(tmp_path / "alarm $1$.wav", build_scene(2, synthesize_smoke_alarm(cycles=8), 1))


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_scan_of_long_alarm_prints_one_alert_per_file(alarm_file):
    first, second = (
        alert
        for alert in parse_json_lines(run_edgeguard("scan", "--json", alarm_file, alarm_file))
        if alert["label"] == "smoke_alarm"
    )
    assert first.pop("id") != second.pop("id")
    assert first == second
    assert first["source"] == str(alarm_file) and 2 < first["offset"] < 10 and first["score"] >= 0.5 and first["reason"]


def test_scan_reports_unreadable_files_and_continues(tmp_path, alarm_file):
    unreadable_files = [tmp_path / name for name in ("empty.wav", "header.wav", "text.wav", "absent.wav", "empty")]
    unreadable_files[-1].mkdir()
    for file, content in zip(unreadable_files, (b"", alarm_file.read_bytes()[:78], b"hello" * 100), strict=False):
        file.write_bytes(content)
    result = run_edgeguard("scan", *unreadable_files, alarm_file)
    assert result.returncode == 1
    assert all(f"{file}: " in result.stderr for file in unreadable_files)
    assert str(alarm_file) not in result.stderr
    assert "SMOKE ALARM" in result.stdout


def test_control_characters_in_file_name_are_replaced_in_text_and_kept_in_json(tmp_path, alarm_file):
    renamed_file = alarm_file.rename(tmp_path / "\x1b[2J.wav")
    text_result, json_result = (
        run_edgeguard("scan", *flags, renamed_file, f"{renamed_file}.absent") for flags in ([], ["--json"])
    )
    assert (
        "SMOKE ALARM" in text_result.stdout
        and "\x1b" not in text_result.stdout + text_result.stderr + json_result.stdout + json_result.stderr
    )
    assert parse_json_lines(json_result)[0]["source"] == str(renamed_file)


def test_scan_of_200_ms_file_raises_alert(tmp_path, write_config):
    file = write_audio_file(tmp_path / "short.wav", generate_noise_burst(0.2))
    [alert] = parse_json_lines(run_edgeguard("scan", "--json", "-c", write_config(ONLY_LOUD_NOISE), file))
    assert (alert["label"], alert["offset"]) == ("loud_noise", 0.2)


def test_summary_has_peak_score_of_enabled_and_disabled_labels(tmp_path, alarm_file):
    loud, quiet = parse_json_lines(
        run_edgeguard("scan", "--summary", "--json", alarm_file, write_audio_file(tmp_path / "q.wav", build_scene(3)))
    )
    assert list(loud["scores"]) == list(load_registry().audio_labels)
    assert loud["scores"]["smoke_alarm"] >= 0.5 > max(quiet["scores"].values())


def test_summary_keeps_significant_digits_of_small_scores(tmp_path, capsys):
    file = write_audio_file(tmp_path / "q.wav", build_scene(1))
    scores = json.loads(run_in_process(capsys, "scan", "--summary", "--json", file).out)["scores"]
    smallest_score = min(filter(None, scores.values()))
    assert (
        0 < smallest_score < 0.005 and f"{smallest_score:#.3g}" in run_in_process(capsys, "scan", "--summary", file).out
    )
    [row] = csv.DictReader(run_in_process(capsys, "scan", "--summary", "--csv", file).out.splitlines())
    assert row == {"source": str(file)} | {label: str(score) for label, score in scores.items()}


def test_csv_of_directory_has_row_for_each_alert_and_no_formula(tmp_path, write_config, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "=1+1/b").mkdir(parents=True)
    for name, seconds in (("a.wav", 1), ("b/c.flac.wav", 2)):
        write_audio_file(tmp_path / "=1+1" / name, build_scene(seconds, generate_noise_burst(1), 1))
    for name in ("cover.jpg", "notes.txt"):
        (tmp_path / "=1+1" / name).write_text("not audio")
    output = run_in_process(capsys, "scan", "--csv", "-c", write_config(ONLY_LOUD_NOISE), "=1+1").out
    assert [
        (row["source"], row["label"], round(float(row["start"]), 1), round(float(row["end"]), 1))
        for row in csv.DictReader(output.splitlines())
    ] == [("'=1+1/a.wav", "loud_noise", 1, 2), ("'=1+1/b/c.flac.wav", "loud_noise", 2, 3)]


def test_plot_contains_label_titles(tmp_path, alarm_file):
    environment = os.environ | {"MPLCONFIGDIR": str(tmp_path)}
    assert run_edgeguard("scan", alarm_file, "--plot", tmp_path / "plot.svg", env=environment).returncode == 0
    assert "Smoke alarm" in (tmp_path / "plot.svg").read_text()


def test_plot_with_recording_as_output_is_refused(alarm_file):
    before = alarm_file.read_bytes()
    assert "Put recordings before --plot" in run_edgeguard("scan", "--plot", alarm_file, alarm_file).stderr
    assert alarm_file.read_bytes() == before


def test_scan_with_closed_stdout_prints_no_error(alarm_file):
    with subprocess.Popen(
        [*EDGEGUARD_COMMAND, "scan", alarm_file], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert b"BrokenPipe" not in process.stderr.read()


def test_scan_with_full_disk_fails_with_cause(alarm_file):
    with open("/dev/full", "w") as full_device:
        result = subprocess.run(
            [*EDGEGUARD_COMMAND, "scan", alarm_file], stdout=full_device, stderr=subprocess.PIPE, text=True
        )
    assert result.returncode == 1 and "No space left" in result.stderr and "Traceback" not in result.stderr


def test_progress_bar_on_terminal_shows_percentage(alarm_file, monkeypatch):
    controller_fd, terminal_fd = pty.openpty()
    fcntl.ioctl(terminal_fd, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    with (
        open(terminal_fd, "w") as stream,
        open(controller_fd, "rb", buffering=0) as reader,
        monkeypatch.context() as patch,
    ):
        patch.setattr(sys, "stderr", stream)
        patch.setattr(progress, "DELAY_SECONDS", 0)
        bar = progress.ProgressBar([str(alarm_file)] * 2)
        bar.finish_file()
        bar.advance_seconds(17.5)
        bar.print_line("an alert", stream)
        bar.close()
        print("the end", file=stream, flush=True)
        text = b""
        while b"the end" not in text:
            text += reader.read(4096)
    assert b" 75%|" in text and b"an alert" in text
