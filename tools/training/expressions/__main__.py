"""Train the expression model or resume its training, export it in int8, calibrate it, and print its metrics."""

import argparse
import logging
from pathlib import Path

import torch

from edgeguard.labels import MODEL_DIRECTORY
from edgeguard.vision.expressions import CROP_SIZE, MODEL_FILE_NAME
from tools.datasets import fer2013
from tools.export.onnx import export_static_int8
from tools.training.expressions.augmentation import augment_faces
from tools.training.expressions.calibration import calibrate_model, print_report
from tools.training.expressions.model import TwoViewEnsemble
from tools.training.expressions.train import train_model

_QUANTIZATION_FACE_COUNT = 512


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.training.expressions", description=__doc__)
    parser.add_argument("fer2013", type=Path, help="the directory of mosaics and labels.csv")
    parser.add_argument("checkpoint", type=Path, help="written after each epoch, and resumed from if it exists")
    parser.add_argument("--epochs", type=int, default=44)
    parser.add_argument("--models", type=Path, default=MODEL_DIRECTORY, help="the output directory (default: models/)")
    parser.add_argument("--yunet", type=Path, help="yunet.onnx, to measure the accuracy after face detection too")
    parser.add_argument("--device", type=torch.device, default="cpu", help="for example, cuda (default: cpu)")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tools").setLevel(logging.INFO)  # At INFO, ONNX Runtime logs every tensor that it quantizes.

    training, validation = fer2013.split_validation_set(fer2013.load_faces(arguments.fer2013, "Training"))
    model = train_model(training, validation, arguments.epochs, arguments.checkpoint, arguments.device)
    torch.manual_seed(0)
    crops = torch.from_numpy(training.crops)[torch.randperm(len(training.crops))[:_QUANTIZATION_FACE_COUNT]]
    export_static_int8(
        TwoViewEnsemble(model), "faces", augment_faces(crops, CROP_SIZE, 1.0, 1.0), arguments.models / MODEL_FILE_NAME
    )
    calibrate_model(validation, arguments.models)
    print_report(fer2013.load_faces(arguments.fer2013, "PublicTest"), arguments.models, arguments.yunet)


if __name__ == "__main__":
    main()
