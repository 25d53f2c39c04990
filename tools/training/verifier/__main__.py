"""Train and calibrate the verifier. Each command writes into models/, and keeps its intermediate files in WORK."""

import argparse
import logging
import pickle
from pathlib import Path

import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.config.schema import WorkerConfig
from edgeguard.inference import download
from edgeguard.labels import MODEL_DIRECTORY
from edgeguard.verifier import light
from edgeguard.verifier.calibration import CALIBRATION_FILE_NAME, LIGHT_CALIBRATION_FILE_NAME, read_calibration
from edgeguard.verifier.features import SCORED_WINDOW_COUNT, Features
from edgeguard.verifier.head import HEAD_FILE_NAME
from edgeguard.verifier.text.caption_scorer import load_lexicon_scorer
from edgeguard.verifier.text.encoders import DistilBert
from edgeguard.verifier.yamnet import Yamnet
from tools.datasets.clips import TRAINING_INDEX_FILE_NAME, VALIDATION_INDEX_FILE_NAME, load_clips
from tools.evaluation.audio.scenes import Scenes
from tools.training.audio.calibration import write_json
from tools.training.verifier import captions, evidence, report
from tools.training.verifier.baseline import compute_baseline_margins
from tools.training.verifier.calibration import VerifierCalibrator, calibrate_classifier, fuse_model_logits
from tools.training.verifier.candidates import Requests, extract_request_features, mine_requests
from tools.training.verifier.folds import Validation
from tools.training.verifier.optional_labels import fit_optional_labels, replace_optional_labels
from tools.training.verifier.scenes import SceneWriter

# The classifier's logits from which requests are mined. Background audio reaches each about 80 times an hour, except
# for the labels that are off by default. That is far more often than a device verifies, to give the head more examples.
_MINING_LOGITS = {
    "smoke_alarm": -5.0,
    "glass_breaking": -7.6,
    "gunshot": -6.5,
    "scream": -7.3,
    "siren": -7.6,
    "baby_crying": -6.8,
    "dog_bark": -5.1,
    "car_horn": -5.4,
    "chainsaw": -4.3,
    "cough": -3.9,
    "sneeze": -5.3,
}
_MINED_FILE_NAME = "mined.pickle"
_CAPTIONS_FILE_NAME = "captions.pickle"


def run_all(arguments: argparse.Namespace) -> None:
    run_head(arguments)
    run_calibrate(arguments)
    run_optional(arguments)


def run_head(arguments: argparse.Namespace) -> None:
    from tools.training.verifier.head import train_heads

    index_paths = (arguments.corpus / name for name in (TRAINING_INDEX_FILE_NAME, VALIDATION_INDEX_FILE_NAME))
    SceneWriter([clip for path in index_paths for clip in load_clips(path)], arguments.work / "scenes").write_scenes()
    scenes = Scenes(arguments.work / "scenes")
    requests = mine_requests(scenes, fuse_model_logits(scenes.predict_logits(MODEL_DIRECTORY)), _MINING_LOGITS)
    features = extract_request_features(scenes, requests.steps, _load_yamnet(arguments))
    head_logits = train_heads(Validation.from_scenes(scenes), requests, features, MODEL_DIRECTORY / HEAD_FILE_NAME)
    (arguments.work / _MINED_FILE_NAME).write_bytes(pickle.dumps((requests, features, head_logits)))


def run_calibrate(arguments: argparse.Namespace) -> None:
    validation, requests, features, head_logits = _load_requests(arguments)
    logits = validation.scenes.predict_logits(MODEL_DIRECTORY)
    classifier = calibrate_classifier(validation, logits, arguments.false_per_hour)

    calibrator = VerifierCalibrator(validation, classifier, requests, arguments.request_rate, is_light=True)
    light_evidence = evidence.collect_evidence(calibrator, features, head_logits, light.WINDOW_COUNT)
    light_fit = calibrator.fit_learned_rule(evidence.build_inputs(calibrator, light_evidence))
    write_json(light_fit.calibration, MODEL_DIRECTORY / LIGHT_CALIBRATION_FILE_NAME)

    calibrator = VerifierCalibrator(validation, classifier, requests, arguments.request_rate, is_light=False)
    worker_evidence = evidence.collect_evidence(calibrator, features, head_logits, SCORED_WINDOW_COUNT, arguments.work)
    worker_fit = calibrator.fit_learned_rule(evidence.build_inputs(calibrator, worker_evidence))
    calibration, rule_margins = evidence.add_fixed_rules(calibrator, worker_evidence, worker_fit)
    write_json(calibration, MODEL_DIRECTORY / CALIBRATION_FILE_NAME)

    margins = {"`light`": light_fit.margins, "`off`": classifier.margins, "A worker": worker_fit.margins}
    report.print_rules(validation, {"cnn_only": classifier.margins, **rule_margins, "learned": worker_fit.margins})
    margins["YAMNet"] = compute_baseline_margins(validation, _load_yamnet(arguments), light_fit.margins)
    report.print_report(validation, margins)


def run_optional(arguments: argparse.Namespace) -> None:
    scenes, clips = Scenes(arguments.work / "scenes"), load_clips(arguments.corpus / VALIDATION_INDEX_FILE_NAME)
    fits = fit_optional_labels(scenes, scenes.predict_logits(MODEL_DIRECTORY).embedding, clips, _load_yamnet(arguments))
    for name in LIGHT_CALIBRATION_FILE_NAME, CALIBRATION_FILE_NAME:
        write_json(replace_optional_labels(read_calibration(name), fits), MODEL_DIRECTORY / name)


def run_label(arguments: argparse.Namespace) -> None:
    validation, *mined = _load_requests(arguments)
    scene_captions = captions.caption_requests(validation.scenes, *mined)
    scorer = load_lexicon_scorer(WorkerConfig(), arguments.work, validation.scenes.registry)
    labeled_captions = captions.label_captions(arguments.captions, scene_captions, scorer, np.random.default_rng(0))
    (arguments.work / _CAPTIONS_FILE_NAME).write_bytes(pickle.dumps(labeled_captions))


def run_distilbert(arguments: argparse.Namespace) -> None:
    import torch

    from tools.training.verifier import distilbert

    labeled_captions = pickle.loads((arguments.work / _CAPTIONS_FILE_NAME).read_bytes())
    if arguments.epochs:
        device, checkpoint_path = torch.device(arguments.device), arguments.work / "distilbert.pt"
        distilbert.train_distilbert(labeled_captions, arguments.epochs, device, checkpoint_path, MODEL_DIRECTORY)
    distilbert.print_report(labeled_captions, DistilBert())


def _load_requests(arguments: argparse.Namespace) -> tuple[Validation, Requests, Features, Float32Array]:
    requests, features, head_logits = pickle.loads((arguments.work / _MINED_FILE_NAME).read_bytes())
    return Validation.from_scenes(Scenes(arguments.work / "scenes")), requests, features, head_logits


def _load_yamnet(arguments: argparse.Namespace) -> Yamnet:
    return Yamnet(download.fetch_model(download.YAMNET, arguments.work))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.training.verifier", description=__doc__)
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--false-per-hour", type=float, default=1.0, help="the budget of the default labels")
    parser.add_argument("--request-rate", type=float, default=15, help="for each label, per hour of background audio")
    commands = parser.add_subparsers(required=True)
    for name, run, summary in (
        ("all", run_all, "run the commands below that take CACHE, in order"),
        ("head", run_head, "build scenes, mine requests in them, and train the head"),
        ("calibrate", run_calibrate, "choose all thresholds, zones and weights, and print the results"),
        ("optional", run_optional, "calibrate the verification of household labels and AudioSet classes"),
    ):
        command = commands.add_parser(name, help=summary)
        command.add_argument("corpus", type=Path, metavar="CACHE", help="the cache of `python -m tools.datasets`")
        command.set_defaults(run=run)
    command = commands.add_parser("label", help="caption the mined requests, and label those and the public captions")
    command.add_argument("captions", type=Path, help="the directory of AudioCaps, Clotho and CoNeTTE captions")
    command.set_defaults(run=run_label)
    command = commands.add_parser("distilbert", help="fine-tune DistilBERT on the labeled captions, and evaluate it")
    command.add_argument("--epochs", type=int, default=2, help="0 only evaluates")
    command.add_argument("--device", default="cpu", help="for example, cuda (default: cpu)")
    command.set_defaults(run=run_distilbert)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tools").setLevel(logging.INFO)  # At INFO, ONNX Runtime logs every tensor that it quantizes.
    arguments.run(arguments)


if __name__ == "__main__":
    main()
