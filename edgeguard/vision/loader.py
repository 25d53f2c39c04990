"""The entry point of the vision models. This module imports no model runtime, and does not need the extra `camera`."""

from pathlib import Path
from typing import TYPE_CHECKING

from edgeguard.errors import ModelError
from edgeguard.inference import download

if TYPE_CHECKING:
    from edgeguard.vision.analyzer import VisionModels


def load_vision_models(state_dir: Path) -> "VisionModels":
    """Load the face detector and the expression classifier. YuNet is downloaded into `state_dir` if it is missing."""
    try:
        from edgeguard.vision.analyzer import VisionModels
    except ImportError as error:
        raise ModelError(
            f"the camera needs the extra `camera` ({error}). "
            "In edgeguard's source directory, run: pip install '.[camera]'"
        ) from None
    return VisionModels(download.fetch_model(download.YUNET, state_dir / "models"))
