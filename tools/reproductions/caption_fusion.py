"""The experiments of "Danger Detection Through Audio Captioning and Classification Fusion", one table each."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np
import soxr

from edgeguard.audio_types import SAMPLE_RATE_HZ, Float32Array
from edgeguard.config.schema import Zone
from edgeguard.verifier.fusion import HEAD_INPUT
from edgeguard.verifier.tagger import TaggerOutput
from edgeguard.verifier.text.fusion_rules import FIXED_RULES
from tools.datasets.sources import hash_to_fraction
from tools.reproductions import acoustic, detectors, distilbert, pooling, recordings, rules, splits, windowing
from tools.reproductions.acoustic import FEATURE_CNN, FOCAL, WEIGHTED, AcousticBranch, Classifier
from tools.reproductions.captions import ClipCaptioner, LexiconProfiles
from tools.reproductions.datasets import PAPER_SAMPLE_RATE_HZ, Clip, describe_clips, select_shipped_validation
from tools.reproductions.distilbert import LabeledCaption, TextClassifier
from tools.reproductions.experiment import Experiment
from tools.reproductions.metrics import METRIC_COLUMNS, build_targets, compute_metrics, format_auc, format_table
from tools.reproductions.models import VARIANTS
from tools.reproductions.rules import CASCADE, SemanticScores, apply_fusion
from tools.reproductions.splits import DANGER_LABELS, URBANSOUND_DANGER_LABELS
from tools.reproductions.training import MAX_AUC, MIN_LOSS

_RANDOM_SPLIT, _ALIGNMENT_SPLIT = "random", "by alignment"
_FINAL_CNN, _FINAL_TEXT_CLASSIFIER = ("LV-18", WEIGHTED), (_ALIGNMENT_SPLIT, distilbert.WEIGHTED)
"""The paper's choices, kept so that nothing is selected on the test clips."""
_COMPARED_RULES = ("cnn_only", "custom_uncertain")


def generate_tables(experiment: Experiment) -> Iterator[str]:
    study = _Study(experiment)
    yield study.describe_data()
    yield study.evaluate_acoustic_classifiers()
    yield study.evaluate_lexicon_profiles()
    yield study.evaluate_text_classifiers()
    yield study.evaluate_fusion_rules()
    yield study.cross_validate_cnns()
    yield study.evaluate_long_recordings()
    yield study.compare_systems()


class _Study:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._cache, self._schedule = experiment, experiment.cache, experiment.schedule
        self._task = task = splits.build_task(experiment.clips)
        directory = experiment.recordings_directory
        self._long_recordings = recordings.load_recordings(directory) if directory else None
        self._split, self._targets = splits.build_fixed_split(task), build_targets(task.test, URBANSOUND_DANGER_LABELS)
        self._lexicons = LexiconProfiles(experiment.model_directory, {clip.label for clip in experiment.clips})
        self._captioner = ClipCaptioner(self._cache, experiment.yamnet_path)
        self._acoustic = AcousticBranch(task, self._cache)

    def describe_data(self) -> str:
        task, split = self._task, self._split
        subsets = {
            "ESC-50, gunshots and screams": task.clips,
            "Of those, training": split.training,
            "Of those, validation": split.validation,
            "Of those, the inner test": split.test,
            "UrbanSound8K, for the zone": task.tuning,
            "UrbanSound8K, for the test": task.test,
            "Validation clips of the shipped models": select_shipped_validation(self._experiment.clips),
        }
        rows = [
            (name, describe_clips(clips), build_targets(clips, DANGER_LABELS).sum()) for name, clips in subsets.items()
        ]
        return format_table("Data", ("Subset", "Clips", "Dangers"), rows)

    def evaluate_acoustic_classifiers(self) -> str:
        rows, inner_targets = [], build_targets(self._split.test, DANGER_LABELS)
        for architecture, loss_name in itertools.product((*VARIANTS, FEATURE_CNN), (WEIGHTED, FOCAL)):
            cnn = self._train_cnn(architecture, loss_name)
            parameter_count = sum(parameter.numel() for parameter in cnn.model.parameters())
            for criterion in (MIN_LOSS, MAX_AUC):
                inner_scores, test_scores = (
                    self._acoustic.score_clips(cnn, criterion, clips) for clips in (self._split.test, self._task.test)
                )
                epoch = f"{cnn.history.best_checkpoints[criterion].epoch} of {cnn.history.epoch_count}"
                metrics = *compute_metrics(inner_targets, inner_scores >= 0.5)[1:], *self._evaluate_scores(test_scores)
                rows.append((architecture, parameter_count, loss_name, criterion, epoch, *metrics))
        columns = "Model", "Parameters", "Loss", "Checkpoint", "Epoch", "Inner recall", "Inner F1"
        return format_table("Acoustic classifiers", (*columns, *METRIC_COLUMNS, "AUC"), rows)

    def evaluate_lexicon_profiles(self) -> str:
        rows = []
        for name, clips in (("ESC-50, gunshots and screams", self._task.clips), ("UrbanSound8K", self._task.test)):
            captions = self._get_captions(clips)
            for profile, scorer in self._lexicons.scorers.items():
                predictions = np.array([scorer.score_caption(caption) > 0 for caption in captions])
                rows.append((name, profile, *compute_metrics(build_targets(clips, DANGER_LABELS), predictions)))
        return format_table("Lexicon profiles", ("Clips", "Profile", *METRIC_COLUMNS), rows)

    def evaluate_text_classifiers(self) -> str:
        rows = []
        for split_name, loss_name in itertools.product((_RANDOM_SPLIT, _ALIGNMENT_SPLIT), distilbert.LOSS_NAMES):
            held_out = self._caption_splits[split_name].test
            captions = [*(example.caption for example in held_out), *self._get_captions(self._task.test)]
            scores = self._create_text_classifier(split_name, loss_name).score_captions(captions)
            inner_scores, test_scores = np.split(scores, [len(held_out)])
            inner_metrics = compute_metrics(np.array([example.is_danger for example in held_out]), inner_scores >= 0.5)
            rows.append((split_name, loss_name, *inner_metrics[:2], *self._evaluate_scores(test_scores)))
        columns = "Split", "Loss", "Inner precision", "Inner recall", *METRIC_COLUMNS, "AUC"
        return format_table("DistilBERT", columns, rows)

    def evaluate_fusion_rules(self) -> str:
        (scores, zone), rows = self._final_scores_and_zone, []
        for rule_name in FIXED_RULES:
            metrics = (self._evaluate_fusion(rule_name, topology, zone, scores) for topology in rules.TOPOLOGIES)
            rows.append((f"`{rule_name}`", *itertools.chain(*metrics)))
        columns = (f"{name}, {topology}" for topology in rules.TOPOLOGIES for name in (*METRIC_COLUMNS, "Offloaded"))
        title = f"Fusion rules, with a zone from {zone.low:.2f} to {zone.high:.2f}"
        return format_table(title, ("Rule", *columns), rows)

    def cross_validate_cnns(self) -> str:
        rows = []
        for architecture in self._schedule.cross_validated_architectures:
            folds = (splits.build_undersampled_split(self._task, 1 + index) for index in range(splits.FOLD_COUNT))
            cnns = (
                self._acoustic.train_classifier(architecture, FOCAL, split, self._schedule.cnn_epochs)
                for split in folds
            )
            fold_scores, fold_zones = zip(*map(self._compute_scores_and_zone, cnns), strict=True)
            zone = Zone(*np.mean([(zone.low, zone.high) for zone in fold_zones], axis=0))
            for rule_name in _COMPARED_RULES:
                metrics = np.array([self._evaluate_fusion(rule_name, CASCADE, zone, scores) for scores in fold_scores])
                cells = (f"{values.mean():.2f} ± {values.std():.2f}" for values in metrics.T)
                rows.append((architecture, f"{zone.low:.2f} to {zone.high:.2f}", f"`{rule_name}`", *cells))
        return format_table("Five undersampled folds", ("Model", "Zone", "Rule", *METRIC_COLUMNS, "Offloaded"), rows)

    def evaluate_long_recordings(self) -> str:
        clips = self._long_recordings or recordings.concatenate_test_clips(self._task.test, self._cache)
        cnn, (_, zone) = self._train_cnn(*_FINAL_CNN), self._final_scores_and_zone

        def process_clip(clip: Clip) -> tuple[Float32Array, dict[int, TaggerOutput]]:
            windows = windowing.split_windows(clip.read_samples(PAPER_SAMPLE_RATE_HZ), acoustic.CLIP_SAMPLES)
            scores = acoustic.score_windows(cnn, MAX_AUC, windows)
            return scores, {
                index: self._captioner.caption_samples(
                    soxr.resample(windows[index], PAPER_SAMPLE_RATE_HZ, SAMPLE_RATE_HZ)
                )
                for index in np.flatnonzero(rules.is_in_zone(scores, zone))
            }

        cache_key = cnn.cache_key, cnn.history.best_checkpoints[MAX_AUC].epoch, zone, self._captioner.version
        results = self._cache.map_clips("long recordings", cache_key, clips, process_clip)
        semantic_scores = iter(self._score_outputs([output for _, outputs in results for output in outputs.values()]))
        fusion_inputs = [
            (scores, [next(semantic_scores) if index in outputs else None for index in range(len(scores))])
            for scores, outputs in results
        ]
        rows, targets = [], build_targets(clips, [recordings.DANGER])
        for rule_name in _COMPARED_RULES:
            decisions = [apply_fusion(rule_name, CASCADE, zone, *inputs) for inputs in fusion_inputs]
            predictions = np.array([decision.predictions.any() for decision in decisions])
            counts = (f"{predictions[mask].sum()} of {mask.sum()}" for mask in (targets, ~targets))
            offloaded_fraction = np.concatenate([decision.offloaded for decision in decisions]).mean()
            rows.append((f"`{rule_name}`", *counts, offloaded_fraction))
        return format_table("Long recordings", ("Rule", "True positives", "False positives", "Windows offloaded"), rows)

    def compare_systems(self) -> str:
        (scores, zone), validation = self._final_scores_and_zone, select_shipped_validation(self._experiment.clips)
        text_scores = np.array([semantic.distilbert for semantic in self._semantic_scores])
        rows = [
            ("Reproduced: LV-18", 10, "", *self._evaluate_scores(scores)),
            ("Reproduced: DistilBERT", 10, "", *self._evaluate_scores(text_scores)),
            ("Reproduced: fused", 10, "", *self._evaluate_fusion("custom_uncertain", CASCADE, zone, scores)[:-1], ""),
        ]
        for detector in detectors.create_detectors(self._cache, self._experiment.yamnet_path):
            validation_logits, logits = detector.predict_logits(validation), detector.predict_logits(self._task.test)
            methods = [
                pooling.select_pooling(labels, validation_logits, build_targets(validation, labels))
                for labels in (URBANSOUND_DANGER_LABELS, DANGER_LABELS)
            ]
            if isinstance(detector, detectors.ShippedPipeline):
                methods.append(pooling.Pooling(URBANSOUND_DANGER_LABELS))
            for method in methods:
                metrics = self._evaluate_scores(method.score_clips(logits), method.threshold)
                rows.append((detector.name, len(method.labels), method, *metrics))
        return format_table("Side by side", ("System", "Labels", "Pooling", *METRIC_COLUMNS, "AUC"), rows, decimals=3)

    def _evaluate_scores(self, scores: Float32Array, threshold: float = 0.5) -> tuple[object, ...]:
        return *compute_metrics(self._targets, scores >= threshold), format_auc(self._targets, scores)

    def _evaluate_fusion(self, rule_name: str, topology: str, zone: Zone, scores: Float32Array) -> tuple[float, ...]:
        """Return the precision, recall, F1 and offloaded fraction on the test clips."""
        decisions = apply_fusion(rule_name, topology, zone, scores, self._semantic_scores)
        return *compute_metrics(self._targets, decisions.predictions), float(decisions.offloaded.mean())

    def _train_cnn(self, architecture: str, loss_name: str) -> Classifier:
        return self._acoustic.train_classifier(architecture, loss_name, self._split, self._schedule.cnn_epochs)

    @functools.cached_property
    def _final_scores_and_zone(self) -> tuple[Float32Array, Zone]:
        return self._compute_scores_and_zone(self._train_cnn(*_FINAL_CNN))

    def _compute_scores_and_zone(self, cnn: Classifier) -> tuple[Float32Array, Zone]:
        task = self._task
        test_scores, tuning_scores = (
            self._acoustic.score_clips(cnn, MAX_AUC, clips) for clips in (task.test, task.tuning)
        )
        return test_scores, rules.compute_zone(build_targets(task.tuning, URBANSOUND_DANGER_LABELS), tuning_scores)

    def _get_captions(self, clips: list[Clip]) -> list[str]:
        return [output.caption for output in self._captioner.caption_clips(clips)]

    @functools.cached_property
    def _caption_splits(self) -> dict[str, splits.Split[LabeledCaption]]:
        pairs = sorted(
            zip(self._task.clips, self._get_captions(self._task.clips), strict=True),
            key=lambda pair: hash_to_fraction(pair[0].path.stem),
        )
        scorer, is_aligned = self._lexicons.scorers["low"], self._lexicons.is_aligned
        examples = [
            LabeledCaption(caption, scorer.score_caption(caption) > 0, is_aligned(caption, clip.label))
            for clip, caption in pairs
        ]
        return {
            _RANDOM_SPLIT: splits.split_stratified(examples, lambda example: example.is_danger),
            _ALIGNMENT_SPLIT: splits.split_stratified(
                examples, lambda example: (example.is_danger, example.is_aligned)
            ),
        }

    def _create_text_classifier(self, split_name: str, loss_name: str) -> TextClassifier:
        epoch_count, layer_count = self._schedule.distilbert_epochs, self._schedule.distilbert_layers
        return TextClassifier(self._cache, self._caption_splits[split_name], loss_name, epoch_count, layer_count)

    @functools.cached_property
    def _semantic_scores(self) -> list[SemanticScores]:
        return self._score_outputs(self._captioner.caption_clips(self._task.test))

    def _score_outputs(self, outputs: list[TaggerOutput]) -> list[SemanticScores]:
        classifier = self._create_text_classifier(*_FINAL_TEXT_CLASSIFIER)
        text_scores = classifier.score_captions([output.caption for output in outputs]).tolist()
        return [
            SemanticScores(
                max(output.scores[label][HEAD_INPUT] for label in DANGER_LABELS),
                self._lexicons.scorers["low"].score_caption(output.caption),
                text_score,
            )
            for output, text_score in zip(outputs, text_scores, strict=True)
        ]
