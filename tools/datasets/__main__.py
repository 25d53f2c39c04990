"""Decode every source into a cache, and split the clips into training and validation."""

import argparse
import csv
import io
import logging
from pathlib import Path

import numpy as np
import soundfile
from tqdm import tqdm

from edgeguard.audio_types import SAMPLE_RATE_HZ
from tools.datasets import sources
from tools.datasets.attribution import ATTRIBUTION_FILE_NAME, write_attribution
from tools.datasets.clips import ROOM_LABEL, TRAINING_INDEX_FILE_NAME, VALIDATION_INDEX_FILE_NAME, Clip, save_clips
from tools.datasets.decode import decode_source
from tools.datasets.pseudo_labels import annotate_clip, get_default_labels
from tools.datasets.splits import split_clips
from tools.training.audio.recipe import DEFAULT_RECIPE_PATH, Recipe, load_recipe
from tools.training.audio.teacher import Teacher

_URBANSOUND_METADATA = "firatctin/city_sound_classification", "d7e2e3bb98", "metadata/UrbanSound8K.csv"
_RESERVED_FOLDS = ("2", "10")
_MAX_VALIDATION_SECONDS = 30


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.datasets", description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--sounds", type=Path, required=True, help="a directory of clips with a manifest.csv")
    parser.add_argument("--yamnet", type=Path, required=True)
    parser.add_argument("--recipe", type=Path, default=DEFAULT_RECIPE_PATH, help="for its labels and holdout origins")
    parser.add_argument("--downloads", type=Path, help="the directory of downloaded sources (default: CACHE/downloads)")
    parser.add_argument(
        "--skip-missing", action="store_true", help="skip the audio sources that are not downloaded yet"
    )
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    recipe, cache_directory = load_recipe(arguments.recipe), arguments.cache.resolve()
    download_directory, pcm_directory = arguments.downloads or cache_directory / "downloads", cache_directory / "packs"
    pcm_directory.mkdir(parents=True, exist_ok=True)

    manifest_source = sources.load_manifest_source(arguments.sounds)
    reserved_ids = _read_reserved_freesound_ids(download_directory)
    # The public sources repeat much of UrbanSound8K. Its reserved folds and the manifest's recordings are not decoded.
    excluded_groups = {sources.FREESOUND_PREFIX + freesound_id for freesound_id in reserved_ids}
    excluded_groups |= {recording.group for recording in manifest_source.recordings}
    public_sources = sources.load_public_sources(
        download_directory, excluded_groups, skip_missing=arguments.skip_missing
    )
    teacher, all_sources = Teacher(arguments.yamnet), tqdm([manifest_source, *public_sources], disable=None)
    clips = [clip for source in all_sources for clip in decode_source(source, teacher, pcm_directory)]

    clips = split_clips(clips, recipe.build_registry(), reserved_ids, recipe.holdout_origins)
    save_clips((clip for clip in clips if clip.recording.split == "train"), cache_directory / TRAINING_INDEX_FILE_NAME)
    validation_clips = [clip for clip in clips if clip.recording.split == "validation"]
    save_clips(validation_clips, cache_directory / VALIDATION_INDEX_FILE_NAME)
    _write_validation_set(validation_clips, recipe, cache_directory / "validation")
    write_attribution(clips, arguments.sounds, cache_directory / ATTRIBUTION_FILE_NAME)


def _read_reserved_freesound_ids(download_directory: Path) -> set[str]:
    origin, version, path = _URBANSOUND_METADATA
    _, read_file = sources.open_origin(origin, version, download_directory)
    rows = csv.DictReader(io.StringIO(read_file(path).decode()))
    return {row["fsID"] for row in rows if row["fold"] in _RESERVED_FOLDS}


def _write_validation_set(clips: list[Clip], recipe: Recipe, output_directory: Path) -> None:
    """Write `clips` as WAV files with a manifest.csv, from which scenes can be built."""
    registry = recipe.build_registry()
    is_default = np.isin(registry.model_labels, get_default_labels(registry))
    output_directory.mkdir(exist_ok=True)
    with (output_directory / "manifest.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["file", "label", "kind", "split", "group", "origin", "name"])
        for index, clip in enumerate(clips):
            recording, annotation = clip.recording, annotate_clip(clip, registry)
            if recording.label == ROOM_LABEL:
                kind = ROOM_LABEL
            elif annotation.label and registry[annotation.label].enabled:
                kind = "danger"
            else:
                kind = "unclear" if (annotation.is_uncertain & is_default).any() else "everyday"
            file_name, label = f"{index}.wav", annotation.label or recording.label
            soundfile.write(
                output_directory / file_name,
                clip.read_samples(0, _MAX_VALIDATION_SECONDS * SAMPLE_RATE_HZ),
                SAMPLE_RATE_HZ,
            )
            writer.writerow([file_name, label, kind, "validation", recording.group, recording.origin, recording.name])


if __name__ == "__main__":
    main()
