import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

from edgeguard.sources.synthetic import synthesize_smoke_alarm
from tests.support.pipeline import run_edgeguard
from tools.testing.audio import write_audio_file

ROOT = Path(__file__).parents[1]


def test_wheel_contains_all_data_and_runs_outside_the_checkout(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        wheel_paths = {Path(name) for name in wheel.namelist()}
    data_paths = [
        *ROOT.glob("edgeguard/models/*"),
        *ROOT.glob("edgeguard/**/static/*"),
        *ROOT.glob("edgeguard/**/*.json"),
    ]
    data_paths += [*ROOT.glob("edgeguard/**/*.html"), ROOT / "edgeguard/py.typed", ROOT / "edgeguard/__init__.pyi"]
    assert {path.relative_to(ROOT) for path in data_paths} - wheel_paths == set()
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}

    for arguments in (["demo", "--fast"], ["scan", write_audio_file(tmp_path / "a.wav", synthesize_smoke_alarm())]):
        lines = run_edgeguard(*arguments, "--json", **options).stdout.splitlines()
        assert "smoke_alarm" in [json.loads(line)["label"] for line in lines]

    (tmp_path / "site/edgeguard/models/mfcc.tflite").write_bytes(b"")
    result = run_edgeguard("scan", tmp_path / "a.wav", **options)
    assert result.returncode == 1 and "mfcc.tflite" in result.stderr
