"""Install from aarch64 wheels alone under Debian's arm64 Python, and compare the alerts of `scan` with the host's.

sudo .venv/bin/python -m tools.system_tests.aarch64 [RECORDING...] [--image FILE]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from edgeguard.sources.synthetic import synthesize_demo_scene
from tools.system_tests.containers import DEBIAN_RELEASES, bootstrap_root, build_parser, copy_checkout, require_programs
from tools.testing.audio import resample_to_frames, write_audio_file
from tools.testing.process import EDGEGUARD_COMMAND

PICAMERA2_NUMPY_VERSIONS = {"bookworm": "1.24.2", "trixie": "2.2.4"}
"""The installer's numpy pin on Raspberry Pi OS. If the dependencies resolve with it, they resolve without it."""

# The Zero 2 W's core, which is the oldest supported, so that a newer instruction fails the test.
QEMU_COMMAND = ("qemu-aarch64-static", "-cpu", "cortex-a53")
_CPUINFO_TEMPLATE = (
    "processor\t: {index}\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\n"
    "CPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd03\nCPU revision\t: 4\n\n"
)
_PRINT_VERSIONS_SCRIPT = (
    "import cv2, numpy, onnxruntime, platform, tokenizers; "
    "print(platform.machine(), platform.python_version(), 'numpy', numpy.__version__)"
)

Command = tuple[str | Path, ...]
JsonObjects = list[dict[str, Any]]


def build_arm64_root(cache_directory: Path, release: str) -> Path:
    """The packages are unpacked but not configured, which needs no emulation and is enough to run Python."""
    packages_flag = "--include=python3,python3-pip-whl,libportaudio2,libstdc++6"
    root = bootstrap_root(cache_directory / f"{release}-arm64", release, "--arch=arm64", "--foreign", packages_flag)
    for package in (root / "var/cache/apt/archives").glob("*.deb"):
        archive = subprocess.check_output(["dpkg-deb", "--fsys-tarfile", package])
        subprocess.run(["tar", "--extract", "--keep-directory-symlink", "--directory", root], input=archive, check=True)
        package.unlink()
    # QEMU would pass the host's cpuinfo through, and LiteRT crashes on one that describes no Arm core.
    if (proc_directory := root / "proc").is_symlink():
        proc_directory.unlink()
    proc_directory.mkdir(exist_ok=True)
    cpuinfo = "".join(_CPUINFO_TEMPLATE.format(index=index) for index in range(os.cpu_count() or 1))
    (proc_directory / "cpuinfo").write_text(cpuinfo)
    return root


def install_wheel(root: Path, wheel: Path, numpy_version: str, target_directory: Path) -> Command:
    """Return the command of the emulated Python. pip runs under it too, so it selects the wheels that a Pi would."""
    python = ("env", f"PYTHONPATH={target_directory}", *QEMU_COMMAND, "-L", root, root / "usr/bin/python3")
    [pip_wheel] = (root / "usr/share/python-wheels").glob("pip-*.whl")
    flags = ("--quiet", "--only-binary=:all:", "--no-compile", "--root-user-action=ignore")
    requirements = (f"{wheel}[camera,worker]", f"numpy=={numpy_version}")
    subprocess.run(
        [*python, pip_wheel / "pip", "install", *flags, "--target", target_directory, *requirements], check=True
    )
    return python


def run_scan(edgeguard: Command, files: list[Path], directory: Path, *flags: str) -> JsonObjects:
    output = subprocess.check_output([*edgeguard, "scan", "--json", *flags, *files], cwd=directory, text=True)
    return [json.loads(line) for line in output.splitlines()]


def count_faces(edgeguard: Command, images: list[Path], directory: Path) -> list[int]:
    return [len(summary["faces"]) for summary in run_scan(edgeguard, images, directory, "--summary")] if images else []


def compare_alerts(host_alerts: JsonObjects, emulated_alerts: JsonObjects) -> bool:
    """Print the differences. Return True if both have the same labels at the same offsets."""
    host_scores, emulated_scores = (
        {(alert["source"], alert["label"], alert["offset"]): alert["score"] for alert in alerts}
        for alerts in (host_alerts, emulated_alerts)
    )
    for key in sorted(host_scores.keys() ^ emulated_scores.keys()):
        source, label, offset = key
        print(f"FAIL {source}: {label} at {offset} s, only on {'the host' if key in host_scores else 'aarch64'}")
    if is_equal := host_scores.keys() == emulated_scores.keys():
        difference = max(abs(host_scores[key] - emulated_scores[key]) for key in host_scores)
        print(
            f"ok   the same {len(host_scores)} alerts at the same offsets, with scores at most {difference:.3f} apart"
        )
    return is_equal


def main() -> int:
    parser = build_parser(__doc__)
    parser.add_argument("recordings", nargs="*", type=Path, help="scanned in addition to the demo's audio")
    parser.add_argument("--image", type=Path, action="append", default=[], help="an image whose faces are counted")
    arguments = parser.parse_args()
    require_programs({"debootstrap": "debootstrap", QEMU_COMMAND[0]: "qemu-user-static"})
    (cache_directory := arguments.cache.absolute()).mkdir(parents=True, exist_ok=True)
    passed = True
    with tempfile.TemporaryDirectory(dir=cache_directory) as path:
        directory = Path(path)
        copy_checkout(checkout := directory / "checkout")
        subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", directory, checkout], check=True)
        [wheel] = directory.glob("*.whl")
        demo_file = write_audio_file(
            directory / "demo.wav", resample_to_frames(synthesize_demo_scene(), 48_000), 48_000
        )
        recordings = [demo_file, *(file.absolute() for file in arguments.recordings)]
        images = [file.absolute() for file in arguments.image]
        host_alerts = run_scan(EDGEGUARD_COMMAND, recordings, checkout)
        host_face_counts = count_faces(EDGEGUARD_COMMAND, images, checkout)
        for release in arguments.release or DEBIAN_RELEASES:
            root = build_arm64_root(cache_directory, release)
            python = install_wheel(root, wheel, PICAMERA2_NUMPY_VERSIONS[release], directory / release)
            versions = subprocess.check_output([*python, "-c", _PRINT_VERSIONS_SCRIPT], cwd=directory, text=True)
            print(f"ok   {release} installs from wheels: {versions.strip()}", flush=True)
            emulated_edgeguard = (*python, "-m", "edgeguard")
            passed &= compare_alerts(host_alerts, run_scan(emulated_edgeguard, recordings, directory))
            if images:
                face_counts = count_faces(emulated_edgeguard, images, directory)
                verdict = "ok  " if face_counts == host_face_counts else "FAIL"
                print(f"{verdict} faces: {face_counts} on aarch64, and {host_face_counts} on the host")
                passed &= face_counts == host_face_counts
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
