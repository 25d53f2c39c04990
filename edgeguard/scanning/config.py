"""Loads the config of the Python API and of the commands."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from edgeguard.config.custom_sounds import add_custom_sounds
from edgeguard.config.schema import Config

FilePath: TypeAlias = str | PathLike[str]


def load_config(path: FilePath | None = None, *, enable: Iterable[str] = ()) -> Config:
    """Return the config in the YAML file `path`, or the defaults, with the labels in `enable` turned on.

    Raise ConfigError if the file or a label is invalid.
    """
    # The other modules are imported lazily: PyYAML's import would take 5% of the time of a short scan.
    if path is None:
        config = add_custom_sounds(Config())
    else:
        from edgeguard.config import loader

        config = loader.load_config(Path(path))
    if not (labels := [enable] if isinstance(enable, str) else list(enable)):
        return config
    from edgeguard.config.sounds import enable_labels

    return enable_labels(config, labels)


def resolve_config(config: Config | FilePath | None) -> Config:
    """Return the config that an argument of the Python API stands for."""
    if isinstance(config, Config):
        return config
    if not isinstance(config, str | PathLike | None):
        raise TypeError(f"config must be a path or the result of load_config, but is a {type(config).__name__}.")
    return load_config(config)
