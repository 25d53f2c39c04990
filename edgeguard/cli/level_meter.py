"""`edgeguard check --listen`: prints the live level and scores, for positioning a microphone and tuning thresholds."""

import threading
import time
from contextlib import closing, suppress

import numpy as np

from edgeguard.api import create_pipeline
from edgeguard.config.schema import Place
from edgeguard.detection.pipeline import Pipeline
from edgeguard.errors import SourceError
from edgeguard.events import AudioScores
from edgeguard.labels import LabelRegistry
from edgeguard.sources.factory import open_source
from edgeguard.sources.microphone import Microphones
from edgeguard.sources.resampler import convert_to_blocks

_STEPS_PER_LINE = 4
_LABELS_PER_LINE = 3
_BAR_WIDTH = 20
_BAR_RANGE_DB = 80
_JOIN_TIMEOUT_SECONDS = 1.0


def run_level_meter(
    places: tuple[Place, ...], microphones: Microphones, seconds: float, registry: LabelRegistry
) -> None:
    """Print a line per second for each of `places` that has a microphone, for `seconds` or until Ctrl-C."""
    stopping = threading.Event()
    threads = [
        threading.Thread(
            target=_print_levels,
            args=(place, create_pipeline(registry, place.rules, place.slug), registry, microphones, stopping),
            daemon=True,
        )
        for place in places
        if place.microphone
    ]
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.start()
    with suppress(KeyboardInterrupt):
        while time.monotonic() < deadline and any(thread.is_alive() for thread in threads):
            time.sleep(0.2)
    stopping.set()
    for thread in threads:
        thread.join(_JOIN_TIMEOUT_SECONDS)


def _print_levels(
    place: Place, pipeline: Pipeline, registry: LabelRegistry, microphones: Microphones, stopping: threading.Event
) -> None:
    assert place.microphone
    pending: list[AudioScores] = []
    try:
        with suppress(BrokenPipeError), closing(open_source(microphones, place.microphone)) as captures:
            for block in convert_to_blocks(captures):
                if stopping.is_set():
                    return
                pending += [effect for effect in pipeline.step(block) if isinstance(effect, AudioScores)]
                if sum(len(result.scores) for result in pending) >= _STEPS_PER_LINE:
                    # One write, so that the lines of several threads do not interleave.
                    print(_format_line(place, pending, registry) + "\n", end="", flush=True)
                    pending.clear()
    except SourceError as error:
        print(f"{place.slug}: {error}", flush=True)


def _format_line(place: Place, results: list[AudioScores], registry: LabelRegistry) -> str:
    level_dbfs = max(float(result.level_dbfs.max()) for result in results)
    peak_scores = np.concatenate([result.scores for result in results]).max(axis=0)
    scores = dict(zip(registry.audio_labels, peak_scores, strict=True))
    bar = "#" * round(_BAR_WIDTH * min(1, max(0, 1 + level_dbfs / _BAR_RANGE_DB)))
    ranked = sorted((label for label in scores if place.rules[label].enabled), key=lambda label: -scores[label])
    columns = "  ".join(
        f"{label} {scores[label]:.2f}{'!' if scores[label] >= place.rules[label].threshold else ''}"
        for label in ranked[:_LABELS_PER_LINE]
    )
    return f"{place.slug} {level_dbfs:4.0f} dBFS [{bar:{_BAR_WIDTH}}] {columns}"
