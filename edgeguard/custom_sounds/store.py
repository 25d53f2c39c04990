"""The files of a custom sound: its metadata, its examples as WAV, and a cache of the template learned from them."""

import logging
import os
import secrets
import shutil
import wave
import zipfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import msgspec
import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ, Float32Array
from edgeguard.config.custom_sounds import MAX_CUSTOM_SOUNDS, METADATA_FILE_NAME, SOUNDS_DIRECTORY_NAME, SoundMetadata
from edgeguard.custom_sounds.template import Template, load_matcher_model
from edgeguard.errors import EdgeguardError, StoreError
from edgeguard.labels import CustomSound

MIN_EXAMPLE_COUNT, MAX_EXAMPLE_COUNT = 3, 5
MAX_EXAMPLE_SECONDS = 60

_TEMPLATE_FILE_NAME = "template.npz"
_FULL_SCALE = 32767

log = logging.getLogger(__name__)


def save_sound(
    state_dir: Path, name: str, metadata: SoundMetadata, examples: Sequence[Float32Array], template: Template
) -> CustomSound:
    """Store a sound, or replace the one called `name`. A reader never sees a part of it."""
    directory = state_dir / SOUNDS_DIRECTORY_NAME / name
    new_directory, old_directory = _generate_hidden_path(directory), _generate_hidden_path(directory)
    try:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        new_directory.mkdir(mode=0o700, parents=True)
        for number, samples in enumerate(examples, 1):
            _write_example(new_directory / f"{number}.wav", samples)
        _write_template(new_directory / _TEMPLATE_FILE_NAME, template)
        (new_directory / METADATA_FILE_NAME).write_bytes(msgspec.json.encode(metadata))
        _sync_paths([*new_directory.iterdir(), new_directory])
        _copy_owner(state_dir, [*new_directory.iterdir(), new_directory, directory.parent])
        with suppress(FileNotFoundError):
            directory.rename(old_directory)
        new_directory.rename(directory)
        _sync_paths([directory.parent, state_dir])
    except OSError as error:
        raise StoreError(f"cannot write to {directory.parent}: {error.strerror}.") from None
    finally:
        for path in (new_directory, old_directory):
            shutil.rmtree(path, ignore_errors=True)
    return CustomSound(name, metadata.title, metadata.target_label, directory, metadata.revision)


def delete_sound(sound: CustomSound) -> None:
    try:
        shutil.rmtree(sound.directory.rename(_generate_hidden_path(sound.directory)))
    except OSError as error:
        raise StoreError(f"cannot delete {sound.directory}: {error.strerror}.") from None


@lru_cache(MAX_CUSTOM_SOUNDS)
def load_template(sound: CustomSound) -> Template:
    """Return the cached template, or else learn it again from the examples, as after a change of model."""
    if not sound.revision:
        raise StoreError(f"{sound.directory / METADATA_FILE_NAME} is missing or damaged.")
    path = sound.directory / _TEMPLATE_FILE_NAME
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(path) as arrays:
        if arrays["version"] == load_matcher_model().version:
            return Template(*(arrays[field] for field in Template._fields))
    # Imported here, because a daemon rarely needs it.
    from edgeguard.custom_sounds.learning import learn_template

    template = learn_template(_read_examples(sound.directory)).template
    temporary_path = _generate_hidden_path(path)
    # If the cache cannot be written, the next process learns the template again.
    with suppress(OSError):
        _write_template(temporary_path, template)
        temporary_path.replace(path)
    return template


def load_templates(sounds: Iterable[CustomSound]) -> dict[CustomSound, Template]:
    """Return the template of each of `sounds` that has one. A damaged sound is logged, and affects no other label."""
    templates = {}
    for sound in sounds:
        try:
            templates[sound] = load_template(sound)
        except EdgeguardError as error:
            log.error("the custom sound %s is not detected: %s Teach it again, or remove it.", sound.name, error)
    return templates


def _generate_hidden_path(path: Path) -> Path:
    return path.with_name(f".{secrets.token_hex(8)}.partial")


def _copy_owner(state_dir: Path, paths: Iterable[Path]) -> None:
    """The daemon could not read what root creates under sudo."""
    status = state_dir.stat()
    if os.geteuid() == 0 and status.st_uid != 0:
        for path in paths:
            os.chown(path, status.st_uid, status.st_gid, follow_symlinks=False)


def _sync_paths(paths: Iterable[Path]) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _write_template(path: Path, template: Template) -> None:
    with path.open("wb") as file:
        np.savez(file, version=load_matcher_model().version, **template._asdict())


def _write_example(path: Path, samples: Float32Array) -> None:
    with path.open("wb") as file, wave.open(file, "wb") as writer:
        writer.setparams((1, 2, SAMPLE_RATE_HZ, len(samples), "NONE", ""))
        writer.writeframes(np.rint(samples * (_FULL_SCALE / np.abs(samples).max())).astype("<i2").tobytes())


def _read_examples(directory: Path) -> list[Float32Array]:
    examples = []
    for path in sorted(directory.glob("*.wav"))[:MAX_EXAMPLE_COUNT]:
        try:
            with wave.open(str(path), "rb") as reader:
                if reader.getparams()[:3] != (1, 2, SAMPLE_RATE_HZ):
                    raise wave.Error("it is not 16-bit mono at 16 kHz")
                samples = np.frombuffer(reader.readframes(MAX_EXAMPLE_SECONDS * SAMPLE_RATE_HZ), "<i2")
        except (OSError, EOFError, ValueError, RuntimeError, wave.Error) as error:
            raise StoreError(f"cannot read {path}: {str(error) or 'it is cut short'}.") from None
        if samples.any():
            examples.append(samples.astype(np.float32) / _FULL_SCALE)
    if len(examples) < MIN_EXAMPLE_COUNT:
        raise StoreError(f"{directory} has {len(examples)} examples, but needs {MIN_EXAMPLE_COUNT}.")
    return examples
