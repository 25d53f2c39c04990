"""Sound event detection for Raspberry Pi-class devices, with alerts over MQTT.

The Python API is declared in `__init__.pyi`, and each of its names is imported at its first use.
"""

import os

__version__ = "0.1.0"

# ONNX Runtime sends telemetry unless this is set before it is imported. Its API for disabling that acts too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

_MODULES_BY_NAME = {
    "Alert": "scanning.results",
    "Analysis": "scanning.results",
    "Config": "config.schema",
    "ConfigError": "errors",
    "EdgeguardError": "errors",
    "ModelError": "errors",
    "SoundDetector": "scanning.sound_detector",
    "SourceError": "errors",
    "analyze_file": "scanning.audio",
    "analyze_samples": "scanning.sound_detector",
    "load_config": "scanning.config",
    "scan_file": "scanning.audio",
}
__all__ = list(_MODULES_BY_NAME)


def __getattr__(name: str) -> object:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
