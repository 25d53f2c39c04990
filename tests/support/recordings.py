"""Real recordings, which are not in the repository."""

import csv
from pathlib import Path

import soundfile

SHARED_DIRECTORY = Path(__file__).parents[3] / "shared"


def read_recordings(directory, *labels):
    """Yield the 16 kHz samples of each clip of `labels` in the training split of `directory`."""
    with (directory / "manifest.csv").open() as manifest:
        names = [row["file"] for row in csv.DictReader(manifest) if row["split"] == "train" and row["label"] in labels]
    for name in names:
        yield soundfile.read(directory / name, dtype="float32")[0]
