"""Keeps the daemon's labels up to date with the custom sounds on disk, and loads their templates in the background."""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from edgeguard.config.custom_sounds import add_labels, list_custom_sounds, set_custom_sounds
from edgeguard.config.schema import Config
from edgeguard.detection.detector import EmbeddingDetector
from edgeguard.errors import EdgeguardError
from edgeguard.health import AudioHealth, HealthCode
from edgeguard.interfaces import PostCall
from edgeguard.labels import CustomSound, load_household_labels

if TYPE_CHECKING:
    from edgeguard.custom_sounds.template import Template

log = logging.getLogger(__name__)


def add_selectable_labels(config: Config) -> Config:
    """Return `config` with the household labels registered if the web UI is on, whose settings can turn them on."""
    return add_labels(config, load_household_labels()) if config.page else config


class CustomSoundWatcher:
    """Runs on the main thread. It reads the disk on another, so that a slow disk delays no alert."""

    def __init__(self, apply_config: Callable[[Config], None]) -> None:
        self._apply_config = apply_config
        self._refused_sounds: tuple[CustomSound, ...] | None = None
        self._executor = ThreadPoolExecutor(1, "sound watcher")
        self._listing: tuple[Config, Future[tuple[CustomSound, ...]]] | None = None
        """The last listing that was started, and the config that was in force then."""

    def apply_changes(self, config: Config) -> None:
        """If the sounds on disk are not those of `config`, apply a config that has them. The file is not read again."""
        if self._listing:
            listed_config, future = self._listing
            if not future.done():
                return
            # A config that was loaded since the listing began has newer sounds.
            if listed_config is config and not isinstance(future.exception(), OSError):
                self._apply_sounds(config, future.result())
        self._listing = config, self._executor.submit(list_custom_sounds, config.state_dir)

    def _apply_sounds(self, config: Config, sounds: tuple[CustomSound, ...]) -> None:
        if sounds in (config.registry.custom_sounds, self._refused_sounds):
            return
        try:
            self._apply_config(set_custom_sounds(config, sounds))
        except EdgeguardError as error:
            self._refused_sounds = sounds
            log.error("keeping the old custom sounds until the next reload: %s", error)
        else:
            log.info("the custom sounds are now: %s", ", ".join(sound.name for sound in sounds) or "none")


class TemplateLoader:
    """Runs on the main thread. After a change of model, loading takes seconds per sound, and must delay no alarm."""

    def __init__(self, post: PostCall, on_loaded: Callable[[], None]) -> None:
        self._post, self._on_loaded = post, on_loaded
        self._sounds: Sequence[CustomSound] = ()
        self._templates: Mapping[CustomSound, Template] = {}
        self._failed_sounds: Sequence[CustomSound] = ()
        self._is_loading = False

    def set_sounds(self, sounds: Sequence[CustomSound]) -> None:
        if sounds != self._sounds:
            self._sounds = sounds
            self._start_loading()

    def get_detectors(self, previous_detectors: Sequence[EmbeddingDetector]) -> list[EmbeddingDetector]:
        """Return one stream's detector of the loaded sounds: one of `previous_detectors`, or else a new one."""
        templates = {sound: self._templates[sound] for sound in self._sounds if sound in self._templates}
        if not templates:
            return []
        from edgeguard.custom_sounds.detector import CustomSoundDetector

        detectors = (item for item in previous_detectors if isinstance(item, CustomSoundDetector))
        return [
            next((item for item in detectors if item.sounds == tuple(templates)), None)
            or CustomSoundDetector(templates)
        ]

    def add_warning(self, health: AudioHealth) -> AudioHealth:
        """Return `health` with a warning that names the sounds that failed to load, unless it reports a problem."""
        names = ", ".join(sound.name for sound in self._failed_sounds if sound in self._sounds)
        if not names or health.error or health.warning:
            return health
        warning = f"these custom sounds cannot be loaded, and are not detected: {names}. Teach them again."
        return replace(health, warning=warning, warning_code=HealthCode.SOUND_NOT_LOADED)

    def _start_loading(self) -> None:
        if self._sounds and not self._is_loading:
            self._is_loading = True
            threading.Thread(
                target=self._load_templates, args=[self._sounds], name="custom sounds", daemon=True
            ).start()

    def _load_templates(self, sounds: Sequence[CustomSound]) -> None:
        # Imported here, to save memory in a daemon without custom sounds.
        from edgeguard.custom_sounds.store import load_templates

        templates: Mapping[CustomSound, Template] = {}
        try:
            templates = load_templates(sounds)
        finally:
            self._post(partial(self._finish_loading, sounds, templates))

    def _finish_loading(self, sounds: Sequence[CustomSound], templates: "Mapping[CustomSound, Template]") -> None:
        self._templates, self._is_loading = templates, False
        self._failed_sounds = [sound for sound in sounds if sound not in templates]
        self._on_loaded()
        if sounds != self._sounds:
            self._start_loading()
