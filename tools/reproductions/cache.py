"""A disk cache of results, keyed by name and inputs, so that an interrupted run resumes."""

import hashlib
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from tools.reproductions.datasets import Clip

Result = TypeVar("Result")

_FORMAT_VERSION = 2
_CLIPS_PER_CHUNK = 100


class ResultCache:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def get_path(self, name: str, *inputs: object) -> Path:
        stem = name.replace(" ", "-").replace(",", "")
        return self.directory / f"{stem}-{compute_digest(_FORMAT_VERSION, *inputs)}.pickle"

    def get_or_compute(self, name: str, inputs: object, compute_result: Callable[[], Result]) -> Result:
        path = self.get_path(name, inputs)
        if not path.exists():
            save_result(path, compute_result())
        return load_result(path)

    def map_clips(
        self, name: str, inputs: object, clips: Sequence[Clip], process_clip: Callable[[Clip], Result]
    ) -> list[Result]:
        results: list[Result] = []
        with tqdm(desc=name, total=len(clips), unit="clip", leave=False, mininterval=1) as progress:
            for start in range(0, len(clips), _CLIPS_PER_CHUNK):
                chunk = clips[start : start + _CLIPS_PER_CHUNK]
                results += self.get_or_compute(name, (inputs, chunk), lambda chunk=chunk: [*map(process_clip, chunk)])
                progress.update(len(chunk))
        return results


def compute_digest(*inputs: object) -> str:
    """Hash `inputs`. A path is identified by its content, and a clip by its file name, size, label and fold."""

    def build_key(value: object) -> object:
        match value:
            case Clip():
                return value.path.name, value.path.stat().st_size, value.label, value.fold
            case Path():
                return hashlib.sha256(value.read_bytes()).hexdigest()
            case list() | tuple():
                return [*map(build_key, value)]
        return value

    return hashlib.sha256(repr(build_key(inputs)).encode()).hexdigest()[:12]


def save_result(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".partial").write_bytes(pickle.dumps(value))
    path.with_suffix(".partial").replace(path)


def load_result(path: Path) -> Any:
    return pickle.loads(path.read_bytes())
