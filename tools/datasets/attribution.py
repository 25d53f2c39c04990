"""Write the list of a corpus's sources and licenses, to which a model card links."""

from collections import defaultdict
from pathlib import Path

from tools.datasets.clips import Clip
from tools.datasets.sources import SOURCES_PATH, read_table

ATTRIBUTION_FILE_NAME = "training-data.md"

_DATASET_TITLES = {"esc50": "ESC-50", "us8k": "UrbanSound8K"}
_HEADER = """# Training data

Every source of the audio that these models were trained or validated on. `python -m tools.datasets` writes this list.
A source is a GitHub repository, which is often only a copy, or a Debian package.

**The audio keeps its own licenses.** Some allow only non-commercial use, many sources state none, and some contain
excerpts of commercial music or television. The licenses below are what the sources state, or what is generally known
of the data set; they were not checked file by file. Take advice before you use the weights commercially. None of the
audio is in this repository.

ESC-50 is by Karol Piczak (2015), and UrbanSound8K by Justin Salamon, Christopher Jacoby and Juan Pablo Bello (2014).
Both keep their authors' labels. All other clips are model-labelled, from their directory and file names and from
YAMNet's scores; nobody listened to them.

| Source | Content | License | Training clips | Validation clips | Minutes |
|---|---|---|---|---|---|
"""


def write_attribution(clips: list[Clip], sounds_directory: Path, output_path: Path) -> None:
    descriptions, licenses, clips_by_origin = defaultdict(set), defaultdict(set), defaultdict(list)
    for row in read_table(sounds_directory / "manifest.csv"):
        descriptions[row["origin"]].add(_DATASET_TITLES.get(row["dataset"], row["label"]))
        licenses[row["origin"]].add(row["licence"])
    for row in read_table(SOURCES_PATH):
        descriptions[row["origin"]].add(row["about"])
        licenses[row["origin"]].add(row["licence"])
    for clip in clips:
        clips_by_origin[clip.recording.origin].append(clip)
    lines = []
    for origin in sorted(clips_by_origin, key=str.lower):
        splits = [clip.recording.split for clip in clips_by_origin[origin]]
        cells = [
            origin if ":" in origin else f"[{origin}](https://github.com/{origin})",
            "; ".join(sorted(descriptions[origin])),
            "; ".join(sorted(licenses[origin])),
            str(splits.count("train")),
            str(splits.count("validation")),
            f"{sum(clip.seconds for clip in clips_by_origin[origin]) / 60:.1f}",
        ]
        lines.append(f"| {' | '.join(cells)} |\n")
    output_path.write_text(_HEADER + "".join(lines), encoding="utf-8")
