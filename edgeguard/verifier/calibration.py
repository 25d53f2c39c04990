"""The verifier's parameters that are fitted on validation scenes: zones, fusion weights and the default rule."""

import msgspec

from edgeguard.config.schema import Zone
from edgeguard.errors import ModelError
from edgeguard.labels import MODEL_DIRECTORY, load_optional_labels
from edgeguard.verifier.fusion import LEARNED_RULE, FusionEvidence, apply_rule, fuse_learned
from edgeguard.verifier.text.fusion_rules import FIXED_RULES

CALIBRATION_FILE_NAME = "second-opinion.json"
LIGHT_CALIBRATION_FILE_NAME = "light.json"
ANY_AUDIOSET_CLASS = "*"
"""The key, in place of a label, of the entries that all AudioSet classes share."""


class Calibration(msgspec.Struct, frozen=True):
    rule: str
    """The default of `worker.rule`."""
    zones: dict[str, Zone]
    """By label."""
    weights: dict[str, dict[str, float]]
    """The learned rule's weights, by label and then by input name."""
    offsets: dict[str, dict[str, float]]
    """Logit offsets, by rule name and then by label."""

    @property
    def labels(self) -> set[str]:
        """The keys that the learned rule is calibrated for. No other label is verified."""
        return set(self.zones).intersection(self.weights, self.offsets[LEARNED_RULE])

    def supports_label(self, label: str) -> bool:
        if label in self.labels:
            return label != ANY_AUDIOSET_CLASS
        spec = load_optional_labels().get(label)
        return spec is not None and spec.kind == "audioset" and ANY_AUDIOSET_CLASS in self.labels

    def fuse_scores(self, rule_name: str, label: str, evidence: FusionEvidence) -> float:
        """`label` must be supported. If the rule `rule_name` has no offset for it, the learned rule is used."""
        if rule_name != LEARNED_RULE and label in self.offsets[rule_name]:
            return apply_rule(FIXED_RULES[rule_name], evidence, self.offsets[rule_name][label])
        key = label if label in self.weights else ANY_AUDIOSET_CLASS
        return fuse_learned(self.weights[key], evidence, self.offsets[LEARNED_RULE][key])


def read_calibration(file_name: str = CALIBRATION_FILE_NAME) -> Calibration:
    path = MODEL_DIRECTORY / file_name
    try:
        return msgspec.json.decode(path.read_bytes(), type=Calibration)
    except (OSError, msgspec.DecodeError) as error:
        raise ModelError(f"cannot read the calibration file {path}: {error}. Reinstall edgeguard.") from None
