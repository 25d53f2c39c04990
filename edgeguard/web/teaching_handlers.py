"""The routes of "Teach a sound". Like the settings, they change nothing that raises a smoke or CO alarm."""

import asyncio
import logging
from functools import partial
from typing import Annotated

import msgspec
import numpy as np

from edgeguard.config.custom_sounds import add_custom_sounds
from edgeguard.config.schema import Config
from edgeguard.errors import CommandError
from edgeguard.labels import LOUD_NOISE
from edgeguard.storage.clips import decode_wav
from edgeguard.web.api_handler import ApiHandler
from edgeguard.web.history_handlers import read_complete_clip
from edgeguard.web.recorder import MAX_RECORDING_SECONDS, MAX_RECORDINGS

ENVELOPE_POINT_COUNT = 60
CAPTURE_GRACE_SECONDS = 10.0
TEACHING_TIMEOUT_SECONDS = 120.0

log = logging.getLogger(__name__)


class _MicrophoneSource(msgspec.Struct, tag="microphone", forbid_unknown_fields=True):
    place: Annotated[str, msgspec.Meta(min_length=1)]
    seconds: Annotated[float, msgspec.Meta(ge=1, le=MAX_RECORDING_SECONDS)]


class _ClipSource(msgspec.Struct, tag="clip", forbid_unknown_fields=True):
    alert_id: str


class _RecordingBody(msgspec.Struct, forbid_unknown_fields=True):
    source: _MicrophoneSource | _ClipSource


class _SoundBody(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    recordings: Annotated[list[str], msgspec.Meta(max_length=MAX_RECORDINGS)]
    target_label: str | None = None


class RecordingListHandler(ApiHandler):
    async def post(self) -> None:
        """Record an example, or take one from a clip. Return its ID and its envelope, but not its audio."""
        recorder = self.context.live_feed.recorder
        match self.decode_body(_RecordingBody).source:
            case _ClipSource(alert_id):
                samples = await self.run_blocking(partial(decode_wav, await read_complete_clip(self, alert_id)))
            case _MicrophoneSource(slug, seconds):
                [place] = self.select_places(slug)
                try:
                    capture = asyncio.wrap_future(recorder.start_capture(slug, seconds))
                except CommandError as error:
                    raise self.reject_with_error(409, error) from None
                log.info("%s: recording %g s for a custom sound, as the web UI requested", slug, seconds)
                try:
                    samples = await asyncio.wait_for(capture, seconds + CAPTURE_GRACE_SECONDS)
                except TimeoutError:
                    raise self.reject_request(409, f"No sound is arriving from {place.name}.") from None
                finally:
                    recorder.stop_capture()
        envelope = [float(np.abs(part).max(initial=0)) for part in np.array_split(samples, ENVELOPE_POINT_COUNT)]
        self.write_json({"id": recorder.add_recording(samples), "envelope": [round(peak, 4) for peak in envelope]})


class RecordingHandler(ApiHandler):
    def delete(self, recording_id: str) -> None:
        self.context.live_feed.recorder.delete_recording(recording_id)
        self.set_status(204)


class SoundListHandler(ApiHandler):
    def get(self) -> None:
        from edgeguard.custom_sounds.store import MAX_EXAMPLE_COUNT, MIN_EXAMPLE_COUNT

        registry = self.config.registry
        sounds = [
            {
                "name": sound.name,
                "title": sound.title,
                "target": sound.target_label and registry.get_title(sound.target_label),
                "is_locked": sound.label in registry.life_safety_labels,
            }
            for sound in registry.custom_sounds
        ]
        self.write_json(
            {
                "sounds": sounds,
                "targets": [[label, registry.get_title(label)] for label in _list_target_labels(self.config)],
                "min_examples": MIN_EXAMPLE_COUNT,
                "max_examples": min(MAX_EXAMPLE_COUNT, MAX_RECORDINGS),
            }
        )

    async def post(self) -> None:
        self.write_json(
            await self.run_blocking(partial(self._teach_sound, self.decode_body(_SoundBody)), TEACHING_TIMEOUT_SECONDS)
        )

    def _teach_sound(self, body: _SoundBody) -> dict[str, object]:
        # Imported here, to save memory until a sound is taught.
        from edgeguard.custom_sounds.teaching import create_sound_slug, teach_sound

        config, recorder = self.config, self.context.live_feed.recorder
        if body.target_label and body.target_label not in _list_target_labels(config):
            raise CommandError("a sound that is taught here cannot raise that label")
        _check_is_adjustable(config, create_sound_slug(body.name))
        result = teach_sound(config, body.name, list(map(recorder.get_recording, body.recordings)), body.target_label)
        for recording_id in body.recordings:
            recorder.delete_recording(recording_id)
        return {"title": result.sound.title, "label": result.sound.label, "warnings": result.warnings}


class SoundHandler(ApiHandler):
    async def delete(self, name: str) -> None:
        await self.run_blocking(partial(self._remove_sound, name))
        self.set_status(204)

    def _remove_sound(self, name: str) -> None:
        from edgeguard.custom_sounds.teaching import create_sound_slug, remove_sound

        _check_is_adjustable(self.config, create_sound_slug(name))
        remove_sound(self.config, name)


def _list_target_labels(config: Config) -> list[str]:
    registry = config.registry
    return [label for label in registry.markable_labels if label != LOUD_NOISE and registry[label].kind != "custom"]


def _check_is_adjustable(config: Config, sound_name: str) -> None:
    registry = add_custom_sounds(config).registry
    if any(sound.name == sound_name and sound.label in registry.life_safety_labels for sound in registry.custom_sounds):
        raise CommandError("that sound raises a smoke or CO alarm, so only `edgeguard sounds` can change it")
