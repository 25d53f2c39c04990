"""Reports the sources of a hung pipeline as failed, which the pipeline itself cannot do."""

import logging
from collections.abc import Mapping, Sequence

from edgeguard.config.schema import Place
from edgeguard.daemon.dispatcher import Dispatcher
from edgeguard.health import AudioHealth, CameraHealth, HealthCode
from edgeguard.interfaces import AudioHealthReported, CameraHealthReported
from edgeguard.monitoring.probes import PipelineProbe

STALL_MESSAGE = "detection has stopped responding. Restart edgeguard"

log = logging.getLogger(__name__)


class StallReporter:
    """Runs on the main thread."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._reports_before_stall: dict[str, list[AudioHealthReported | CameraHealthReported]] = {}
        """By the slug of each stalled place."""

    def check_pipelines(self, places: Sequence[Place], probes: Mapping[str, PipelineProbe]) -> None:
        for slug in self._reports_before_stall.keys() - probes.keys():
            del self._reports_before_stall[slug]
        for place in places:
            is_stalled = place.slug in probes and probes[place.slug].is_stalled
            if is_stalled and place.slug not in self._reports_before_stall:
                self._report_stall(place)
            elif not is_stalled and place.slug in self._reports_before_stall:
                self._report_recovery(place.slug)

    def _report_stall(self, place: Place) -> None:
        log.error("%s: %s", place.slug, STALL_MESSAGE)
        self._reports_before_stall[place.slug] = self._dispatcher.list_health_reports(place.slug)
        if place.microphone:
            audio_health = AudioHealth(STALL_MESSAGE, error_code=HealthCode.STALLED)
            self._dispatcher.dispatch_event(AudioHealthReported(place.slug, audio_health))
        if place.camera:
            camera_health = CameraHealth(STALL_MESSAGE, HealthCode.STALLED)
            self._dispatcher.dispatch_event(CameraHealthReported(place.slug, camera_health))

    def _report_recovery(self, slug: str) -> None:
        """Restore each earlier report, unless the pipeline has already sent a newer one."""
        log.info("%s: detection responds again", slug)
        current_reports = self._dispatcher.list_health_reports(slug)
        stalled_types = {type(report) for report in current_reports if report.health.error == STALL_MESSAGE}
        for report in self._reports_before_stall.pop(slug):
            if type(report) in stalled_types:
                self._dispatcher.dispatch_event(report)
