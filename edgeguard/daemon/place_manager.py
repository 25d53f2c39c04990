"""Starts and stops the places' pipelines, cameras and verifier client, and turns their effects into sink events."""

import logging
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from edgeguard import labels
from edgeguard.config.schema import Config, Place, Rules
from edgeguard.daemon.custom_sounds import TemplateLoader
from edgeguard.daemon.dependencies import DaemonDependencies
from edgeguard.daemon.dispatcher import Dispatcher
from edgeguard.daemon.health_logger import HealthLogger
from edgeguard.daemon.pipeline_runner import LabelSettings, PipelineRunner
from edgeguard.detection.detector import CLASSIFIER_NAME, Detector
from edgeguard.detection.pipeline import Pipeline
from edgeguard.errors import ModelError
from edgeguard.events import (
    AlertEnded,
    AlertStarted,
    DetectionSuppressed,
    Effect,
    SuppressionTemplate,
    VerificationRequested,
)
from edgeguard.health import AudioHealth, CameraHealth, HealthCode
from edgeguard.inference.heads import create_heads, needs_heads
from edgeguard.interfaces import (
    AlertClosed,
    AlertRaised,
    AlertSuppressed,
    AudioHealthReported,
    CameraHealthReported,
    PostCall,
    SceneScoresReported,
)
from edgeguard.monitoring.probes import PipelineProbe
from edgeguard.mqtt.session import Endpoint
from edgeguard.schemas.alerts import Alert, AlertEnd
from edgeguard.video_types import SceneScores

if TYPE_CHECKING:
    from edgeguard.daemon.camera_manager import CameraManager
    from edgeguard.daemon.verifier_client import VerifierClient
    from edgeguard.web.live_feed import LiveFeed

EffectObserver: TypeAlias = Callable[[Sequence[Effect]], None]
"""Receives the effects of each step, audio included, on the pipeline's thread. It must not block."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PlaceChanges:
    """The objects that a config needs and whose creation can fail."""

    config: Config
    classifiers: Mapping[str, Detector | None]
    """By slug, for each place whose pipeline must start or restart."""
    verifier_settings: object
    verifier_client: "VerifierClient | None"
    """None if verification is off, or if `verifier_settings` is unchanged."""


class PlaceManager:
    """Runs on the main thread."""

    def __init__(
        self,
        config: Config,
        dependencies: DaemonDependencies,
        dispatcher: Dispatcher,
        post: PostCall,
        observer_factories: Sequence[Callable[[str], EffectObserver]],
        get_live_feed: Callable[[], "LiveFeed | None"],
        on_source_ended: Callable[[], None] | None,
    ) -> None:
        """Each of `observer_factories` is called with the slug of every pipeline that starts.

        If `on_source_ended` is given, it is called at the end of a recording, which is otherwise reported as a fault.
        """
        self._on_source_ended = on_source_ended
        self._config, self._dependencies, self._dispatcher, self._post = config, dependencies, dispatcher, post
        self._observer_factories, self._get_live_feed = observer_factories, get_live_feed
        self._runners: dict[str, PipelineRunner] = {}
        self._stopped_runners: list[PipelineRunner] = []
        self._unchecked_runners: set[PipelineRunner] = set()
        self._templates: tuple[SuppressionTemplate, ...] = ()
        self._custom_sounds = TemplateLoader(post, self._refresh_labels)
        self._health_logger = HealthLogger(dependencies.notifier)
        self._camera_manager: CameraManager | None = None
        self._verifier_client: VerifierClient | None = None
        self._verifier_settings: object = None

    def prepare_changes(self, config: Config, endpoint: Endpoint | None) -> PlaceChanges:
        """Load what `config` needs. This changes nothing, so it can fail safely."""
        # A pipeline is built around its second-opinion settings, but does not depend on the broker.
        kept_runners = self._runners if config.second_opinion == self._config.second_opinion else {}
        classifiers = {
            place.slug: self._dependencies.create_classifier() if place.microphone else None
            for place in config.places
            if place.slug not in kept_runners or kept_runners[place.slug].place.microphone != place.microphone
        }
        if any(needs_heads(config.registry, place.rules) for place in config.places):
            create_heads(config.registry)
        mode = config.second_opinion.mode
        verifier_settings = (
            config.second_opinion,
            {"worker": endpoint, "local": (config.worker, config.state_dir)}.get(mode),
        )
        verifier_client = None
        if mode != "off" and verifier_settings != self._verifier_settings:
            # Imported here, to save memory in a daemon without a second opinion.
            from edgeguard.daemon.verifier_client import create_verifier_client

            verifier_client = create_verifier_client(config, endpoint, self._dependencies.load_verifier)
        return PlaceChanges(config, classifiers, verifier_settings, verifier_client)

    def stop_outdated_places(self, changes: PlaceChanges) -> None:
        kept_slugs = {place.slug for place in changes.config.places} - changes.classifiers.keys()
        for slug in [slug for slug in self._runners if slug not in kept_slugs]:
            self._stop_place(slug)

    def apply_changes(self, changes: PlaceChanges, rules_by_slug: Mapping[str, Rules]) -> None:
        """Start the new places and update the others. Call `stop_outdated_places` first."""
        self._config = changes.config
        self._custom_sounds.set_sounds(changes.config.registry.custom_sounds)
        if changes.verifier_settings != self._verifier_settings:
            self._verifier_settings = changes.verifier_settings
            self._replace_verifier_client(changes.verifier_client)
        for place in changes.config.places:
            settings = self._build_label_settings(place, rules_by_slug[place.slug])
            if place.slug in changes.classifiers:
                self._start_place(place, settings, changes.classifiers[place.slug])
            else:
                self._runners[place.slug].place, self._runners[place.slug].labels = place, settings
        self._stopped_runners.clear()
        self._update_cameras({slug: runner for slug, runner in self._runners.items() if runner.place.camera})

    def close(self) -> None:
        self._update_cameras({})
        for slug in list(self._runners):
            self._stop_place(slug)
        self._replace_verifier_client(None)

    def has_place(self, slug: str) -> bool:
        return slug in self._runners

    def get_probes(self) -> dict[str, PipelineProbe]:
        """Return the probe of each running pipeline, by slug. Thread-safe."""
        return {slug: runner.probe for slug, runner in self._runners.copy().items()}

    def set_rules(self, slug: str, rules: Rules) -> None:
        self._runners[slug].labels = self._build_label_settings(self._runners[slug].place, rules)

    def set_templates(self, templates: tuple[SuppressionTemplate, ...]) -> None:
        self._templates = templates
        for runner in self._runners.values():
            runner.templates = templates

    def raise_test_alert(self, slug: str) -> None:
        place = self._runners[slug].place
        alert = Alert.create_test_alert(secrets.token_hex(8), place.get_source_name(labels.TEST))
        self._start_alert(place, alert)
        self._end_alert(alert.id)

    def check_progress(self) -> bool:
        """Run the camera's timers. Return True if every pipeline has progressed since this last returned True."""
        if self._camera_manager:
            self._camera_manager.check_timeouts()
        self._unchecked_runners = {runner for runner in self._unchecked_runners if not runner.has_progressed()}
        if self._unchecked_runners:
            return False
        self._unchecked_runners = set(self._runners.values())
        return True

    def _build_label_settings(self, place: Place, rules: Rules) -> LabelSettings:
        """A detector whose labels are unchanged is kept, with its state."""
        registry = self._config.registry
        if not place.microphone:
            return LabelSettings(registry, rules, ())
        previous_detectors = self._runners[place.slug].labels.embedding_detectors if self.has_place(place.slug) else ()
        heads = [
            item for item in previous_detectors if (item.name, item.labels) == (CLASSIFIER_NAME, registry.head_labels)
        ]
        if not heads and needs_heads(registry, rules):
            try:
                heads = create_heads(registry)
            except ModelError as error:
                log.error("%s: household labels and AudioSet classes are not detected: %s", place.slug, error)
        return LabelSettings(registry, rules, (*heads, *self._custom_sounds.get_detectors(previous_detectors)))

    def _refresh_labels(self) -> None:
        for slug, runner in self._runners.items():
            self.set_rules(slug, runner.labels.rules)

    def _replace_verifier_client(self, verifier_client: "VerifierClient | None") -> None:
        if self._verifier_client:
            self._verifier_client.close()
        self._verifier_client = verifier_client
        if verifier_client:
            verifier_client.start()

    def _update_cameras(self, runners: Mapping[str, PipelineRunner]) -> None:
        """Run the cameras of exactly these places."""
        self._health_logger.retain_cameras(runners.keys())
        if self._camera_manager and not self._camera_manager.matches_config(runners, self._config.state_dir):
            self._camera_manager.close()
            self._camera_manager = None
        if runners and not self._camera_manager:
            # Imported here, to save memory in a daemon without a camera.
            from edgeguard.daemon.camera_manager import CameraManager

            self._camera_manager = CameraManager(runners, self._config.state_dir, self._get_live_feed)

    def _start_place(self, place: Place, settings: LabelSettings, classifier: Detector | None) -> None:
        cascade_config = self._verifier_client.cascade_config if self._verifier_client else None
        microphone = place.microphone
        silence_is_fault = bool(microphone and microphone.silence_is_fault)
        pipeline = Pipeline(
            classifier,
            settings.rules,
            secrets.token_hex(8),
            silence_is_fault,
            cascade_config,
            registry=settings.registry,
        )
        source = partial(self._dependencies.open_source, microphone) if microphone else None
        observers = [create_observer(place.slug) for create_observer in self._observer_factories]

        def observe_effects(effects: Sequence[Effect]) -> None:
            for observer in observers:
                observer(effects)
            if camera_manager := self._camera_manager:
                camera_manager.request_preview(place.slug, effects)

        runner = PipelineRunner(place, settings, source, pipeline, self._post, self._handle_effect, observe_effects)
        runner.templates = self._templates
        self._runners[place.slug] = runner
        self._unchecked_runners.add(runner)
        runner.start(self._stopped_runners)

    def _stop_place(self, slug: str) -> None:
        runner = self._runners.pop(slug)
        runner.stop()
        self._stopped_runners.append(runner)
        self._unchecked_runners.discard(runner)
        self._health_logger.remove_place(slug)
        for alert in self._dispatcher.list_active_alerts():
            if alert.place == slug:
                self._end_alert(alert.id)

    def _handle_effect(self, runner: PipelineRunner, effect: Effect) -> None:
        place = runner.place
        match effect:
            case AlertStarted():
                self._start_alert(place, Alert.from_event(effect, place.get_source_name(effect.label)))
            case AlertEnded():
                self._end_alert(effect.id, effect)
            case DetectionSuppressed(start, mark_id, similarity):
                alert = Alert.from_event(start, place.get_source_name(start.label)).with_place_and_time(
                    place, self._dependencies.get_time()
                )
                log.info("%s: suppressed %s, which sounds like the false alarm %s", place.slug, alert.label, mark_id)
                self._dispatcher.dispatch_event(AlertSuppressed(alert.with_mark(mark_id, similarity)))
            case VerificationRequested() if self._verifier_client:
                self._verifier_client.submit_request(effect, runner.submit_result)
            case AudioHealth() if effect.error_code is HealthCode.ENDED and self._on_source_ended:
                self._on_source_ended()
            case AudioHealth():
                effect = self._custom_sounds.add_warning(effect)
                self._dispatcher.dispatch_event(AudioHealthReported(place.slug, effect))
                self._health_logger.log_audio_health(place, effect)
            case CameraHealth() if place.camera:
                self._dispatcher.dispatch_event(CameraHealthReported(place.slug, effect))
                self._health_logger.log_camera_health(place, effect)
            case SceneScores():
                self._dispatcher.dispatch_event(SceneScoresReported(place.slug, effect))

    def _start_alert(self, place: Place, alert: Alert) -> None:
        now = self._dependencies.get_time()
        self._dispatcher.dispatch_event(AlertRaised(alert.with_place_and_time(place, now), now))

    def _end_alert(self, alert_id: str, ended: AlertEnded | None = None) -> None:
        now = self._dependencies.get_time()
        end = AlertEnd.from_alert(self._dispatcher.get_active_alert(alert_id), now, ended)
        self._dispatcher.dispatch_event(AlertClosed(end, now.subtract_seconds(ended.quiet_seconds if ended else 0.0)))
