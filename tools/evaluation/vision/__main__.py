"""Measure the accuracy and speed of the camera features, and print Markdown tables."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

from edgeguard.config.schema import get_default_state_dir
from edgeguard.daemon.memory import keep_freed_memory
from edgeguard.vision.loader import load_vision_models
from tools.benchmarks import camera_daemon, camera_scan
from tools.datasets import fer2013
from tools.evaluation.vision import crowds, face_detection

TABLE_NAMES = ("faces", "clusters", "cpu", "rate", "memory", "delay")


def generate_rows(table_name: str, data_directory: Path, output_directory: Path) -> Iterator[str]:
    models, faces = (
        load_vision_models(get_default_state_dir()),
        fer2013.load_faces(data_directory / "faces/fer2013", "PublicTest"),
    )
    crowd_image = crowds.render_full_crowd(models, faces)
    match table_name:
        case "faces":
            return face_detection.generate_rows(models, data_directory / "faces/photos")
        case "clusters":
            return crowds.generate_rows(models, faces)
        case "cpu":
            return camera_scan.measure_video_cpu(models, data_directory / "videos", output_directory)
        case "rate":
            return camera_scan.measure_frame_rate(models, crowd_image, output_directory)
        case "memory":
            return camera_daemon.measure_camera_memory(crowd_image, output_directory)
    return camera_daemon.measure_alert_latency(crowd_image, output_directory)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.evaluation.vision", description=__doc__)
    parser.add_argument("data", type=Path, help="a directory with videos/, faces/photos/ and faces/fer2013/")
    parser.add_argument("--only", nargs="+", choices=TABLE_NAMES, default=TABLE_NAMES, help="the tables (default: all)")
    arguments = parser.parse_args()
    keep_freed_memory()
    for table_name in arguments.only:
        with tempfile.TemporaryDirectory() as directory:
            for row in generate_rows(table_name, arguments.data, Path(directory)):
                print(row, flush=True)
        print()


if __name__ == "__main__":
    main()
