"""Reads the models that ship as NumPy archives."""

import zipfile
from pathlib import Path

import numpy as np

from edgeguard.errors import ModelError


def read_model_arrays(path: Path, *names: str) -> list[np.ndarray]:
    """Return the arrays `names` of the .npz file `path`. Raise ModelError if it is unreadable or lacks one."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return [arrays[name] for name in names]
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise ModelError(f"cannot load the model {path}: {error}. Reinstall edgeguard.") from error
