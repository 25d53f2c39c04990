"""Train and calibrate the household and AudioSet heads on the embedding of a frozen MFCC model."""

import argparse
import logging
from pathlib import Path

from edgeguard.inference.embedding_head import AUDIOSET_FILE_NAME, HOUSEHOLD_FILE_NAME
from edgeguard.labels import MODEL_DIRECTORY, load_manifest
from tools.datasets.clips import TRAINING_INDEX_FILE_NAME, VALIDATION_INDEX_FILE_NAME, load_clips
from tools.training.audio.recipe import DEFAULT_RECIPE_PATH, load_recipe
from tools.training.heads import audioset, household
from tools.training.heads.scenes import create_audioset_generator, create_household_generator, load_scenes


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.training.heads", description=__doc__)
    parser.add_argument("cache", type=Path, metavar="CACHE", help="the output of `python -m tools.datasets`")
    parser.add_argument("head", choices=("household", "audioset"))
    parser.add_argument(
        "--models", type=Path, default=MODEL_DIRECTORY, help="has the MFCC model, and gets the head (default: models/)"
    )
    parser.add_argument("--recipe", type=Path, default=DEFAULT_RECIPE_PATH)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")

    recipe, model_directory = load_recipe(arguments.recipe), arguments.models
    version = load_manifest(model_directory).embedding_version
    scene_directory = arguments.cache / f"heads-{version}"
    scene_directory.mkdir(exist_ok=True)
    training_clips = load_clips(arguments.cache / TRAINING_INDEX_FILE_NAME)
    # The holdout origins are left for evaluation.
    calibration_clips = [
        clip
        for clip in load_clips(arguments.cache / VALIDATION_INDEX_FILE_NAME)
        if clip.recording.origin not in recipe.holdout_origins
    ]

    if arguments.head == "household":
        settings = recipe.household_head
        generator = create_household_generator(training_clips, recipe, model_directory)
        scenes = load_scenes(
            generator, scene_directory / "household", settings.training_chunks, settings.scenes_per_chunk
        )
        model = household.train_model(scenes, settings.steps)
        thresholds = household.calibrate_model(
            model, calibration_clips, model_directory, settings.false_positives_per_hour
        )
        household.export_model(model, thresholds, scenes, version, model_directory / HOUSEHOLD_FILE_NAME)
    else:
        audioset_settings = recipe.audioset_head
        generator = create_audioset_generator(training_clips, model_directory, is_balanced=True)
        scenes = load_scenes(
            generator,
            scene_directory / "audioset",
            audioset_settings.training_chunks,
            audioset_settings.scenes_per_chunk,
        )
        weights, biases = audioset.train_layer(scenes, audioset_settings.steps)
        generator = create_audioset_generator(calibration_clips, model_directory, is_balanced=False)
        scenes = load_scenes(
            generator,
            scene_directory / "audioset-calibration",
            audioset_settings.calibration_chunks,
            audioset_settings.scenes_per_chunk,
        )
        thresholds = audioset.choose_thresholds(weights, biases, scenes, audioset_settings.false_positives_per_hour)
        audioset.export_layer(weights, biases - thresholds, version, model_directory / AUDIOSET_FILE_NAME)


if __name__ == "__main__":
    main()
