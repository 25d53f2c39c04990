"""The one place where `scan`, `evaluate` and the Python API turn a config into pipelines."""

from msgspec.structs import replace

from edgeguard.api import create_pipeline
from edgeguard.config.schema import Config
from edgeguard.detection.pipeline import Pipeline
from edgeguard.scanning.verification import SynchronousVerifier
from edgeguard.verifier.loader import create_light_cascade


class PipelineFactory:
    """Loads what the pipelines of one config share. They use `config.rules`, with no modes, hours or cooldowns."""

    def __init__(self, config: Config, *, use_full_verifier: bool = False) -> None:
        """`use_full_verifier` selects the worker's models, whatever `config.second_opinion` says."""
        self.config = config
        # Only the daemon applies modes and hours, but a pipeline applies cooldowns itself.
        self._rules = {label: replace(rule, cooldown_seconds=0.0) for label, rule in config.rules.items()}
        self._verifier = SynchronousVerifier(config) if use_full_verifier else None
        self._cascade_config = self._verifier.cascade_config if self._verifier else create_light_cascade(config)

    @property
    def verifier_errors(self) -> set[str]:
        """The distinct errors of the verification requests that failed."""
        return self._verifier.errors if self._verifier else set()

    def create_pipeline(self, id_prefix: str, *, has_audio: bool = True, has_camera: bool = False) -> Pipeline:
        """Return a pipeline for one recording, whose alert ids start with `id_prefix`."""
        return create_pipeline(
            self.config.registry,
            self._rules,
            id_prefix,
            has_audio=has_audio,
            cascade_config=self._cascade_config,
            camera_settings=self.config.camera if has_camera else None,
        )
