"""Calibrate the audio models, or compare them with YAMNet, on a directory of scenes."""

import argparse
from pathlib import Path

from edgeguard.labels import MODEL_DIRECTORY, load_registry
from tools.evaluation.audio.compare import compare_models
from tools.evaluation.audio.scenes import Scenes
from tools.training.audio.calibration import calibrate_models


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.evaluation.audio", description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--models", type=Path, default=MODEL_DIRECTORY, help="the model directory (default: models/)")
    commands = parser.add_subparsers(required=True, dest="command")
    command = commands.add_parser("calibrate", help="write the thresholds; use validation scenes, never test scenes")
    command.add_argument("--false-per-hour", type=float, default=0.9, help="the budget of false positives")
    command = commands.add_parser("compare", help="print recall against false positives for each model and YAMNet")
    command.add_argument("--yamnet", type=Path, required=True)
    command.add_argument("--weights", type=Path, help="the models' weights.pt, to run them in floating point too")
    command.add_argument("--chart", type=Path)
    arguments = parser.parse_args()
    scenes = Scenes(arguments.scenes, load_registry(arguments.models))
    if arguments.command == "calibrate":
        calibrate_models(scenes, arguments.models, arguments.false_per_hour)
    else:
        compare_models(scenes, arguments.models, arguments.yamnet, arguments.weights, arguments.chart)


if __name__ == "__main__":
    main()
