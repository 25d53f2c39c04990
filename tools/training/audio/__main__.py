"""Train, quantize and calibrate both audio models. An interrupted run resumes from OUTPUT/checkpoint.pt."""

import argparse
import logging
from pathlib import Path

import msgspec
import torch

from edgeguard.labels import LabelRegistry, load_household_labels
from tools.datasets.clips import TRAINING_INDEX_FILE_NAME, load_clips
from tools.evaluation.audio.scenes import Scenes
from tools.export.quantize import export_models
from tools.training.audio.calibration import calibrate_models
from tools.training.audio.data import get_model_inputs
from tools.training.audio.recipe import DEFAULT_RECIPE_PATH, load_recipe
from tools.training.audio.train import TrainingRun, train_models
from tools.training.audio.weights import WEIGHTS_FILE_NAME, build_models, load_weights


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.training.audio", description=__doc__)
    parser.add_argument("cache", type=Path, metavar="CACHE", help="the output of `python -m tools.datasets`")
    parser.add_argument("output", type=Path, metavar="OUTPUT", help="the directory for the checkpoint and the models")
    parser.add_argument("--yamnet", type=Path, required=True)
    parser.add_argument("--recipe", type=Path, default=DEFAULT_RECIPE_PATH)
    parser.add_argument("--scenes", type=Path, help="validation scenes; without them, the models are not calibrated")
    parser.add_argument("--weights", type=Path, help="a weights file to start from (default: random weights)")
    parser.add_argument("--steps", type=int, help="overrides the recipe; 0 only exports and calibrates")
    parser.add_argument("--device", type=torch.device, default="cpu", help="for example, cuda (default: cpu)")
    parser.add_argument("--workers", type=int, default=0, help="the number of processes that mix scenes (default: 0)")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")

    recipe = load_recipe(arguments.recipe)
    if arguments.steps is not None:
        training = msgspec.structs.replace(recipe.training, steps=arguments.steps)
        recipe = msgspec.structs.replace(recipe, training=training)
    registry, output_directory = recipe.build_registry(), arguments.output
    labels = registry.model_labels
    output_directory.mkdir(parents=True, exist_ok=True)
    clips = load_clips(arguments.cache / TRAINING_INDEX_FILE_NAME)
    run = TrainingRun(recipe, clips, arguments.yamnet, output_directory, arguments.device, arguments.workers)
    models = load_weights(arguments.weights, labels) if arguments.weights else build_models(labels)
    if recipe.training.steps > 0:
        train_models(run, models)
        # Exporting from the saved float16 weights makes that file sufficient to export the same models again.
        models = load_weights(output_directory / WEIGHTS_FILE_NAME, labels)

    batch = next(run.load_scenes(run.build_sampler(), recipe.training.quantization_scene_count, seed=0))
    # The household outputs only shape the embedding. On the device, tools.training.heads' model scores those labels.
    registry = LabelRegistry([spec for name, spec in registry.items() if name not in load_household_labels()])
    for model in models.values():
        model.truncate_label_head(len(registry.model_labels))
    export_models(models, {name: get_model_inputs(batch, name) for name in models}, registry, output_directory)
    if arguments.scenes:
        calibrate_models(Scenes(arguments.scenes, registry), output_directory, recipe.false_positives_per_hour)


if __name__ == "__main__":
    main()
