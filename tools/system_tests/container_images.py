"""Builds and runs images with buildah's chroot isolation, which needs no container engine and no registry."""

import json
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tools.system_tests.containers import CHECKOUT_DIRECTORY, LOCAL_CERTIFICATE_DIRECTORY, bootstrap_root
from tools.testing.process import CapturedProcess

_BASE_DOCKERFILE = """\
FROM scratch
COPY . /
RUN update-ca-certificates && apt-get update && apt-get install --yes --no-install-recommends python3-venv
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin EDGEGUARD_MODELS=/models
"""
_BROKER_COMMAND = "apt-get install --yes --no-install-recommends mosquitto && install -d -o 1883 /mosquitto/data"


class Buildah:
    def __init__(self, cache_directory: Path) -> None:
        self._cache_directory = cache_directory
        storage = cache_directory / "buildah"
        self.command = ["buildah", f"--root={storage}/root", f"--runroot={storage}/run", "--storage-driver=overlay"]
        os.environ.update(BUILDAH_ISOLATION="chroot", BUILDAH_FORMAT="docker")

    def run_command(self, *arguments: str | Path) -> str:
        return subprocess.check_output([*self.command, *arguments], text=True).strip()

    def build_images(self, models_directory: Path) -> None:
        """Build edgeguard, edgeguard-addon and mosquitto. Debian's Python and Mosquitto replace the official images."""
        root = bootstrap_root(self._cache_directory / "trixie-image", "trixie", "--include=ca-certificates")
        shutil.copytree(Path("/", LOCAL_CERTIFICATE_DIRECTORY), root / LOCAL_CERTIFICATE_DIRECTORY, dirs_exist_ok=True)
        if "localhost/base" not in self.run_command("images"):
            self._build_from_text("base", _BASE_DOCKERFILE, root)
            self._build_from_text("mosquitto", f"FROM localhost/base\nRUN {_BROKER_COMMAND}\n", root / "mnt")
        flags = ["--layers", "--build-arg=BASE_IMAGE=localhost/base", f"--volume={models_directory}:/models:ro"]
        for tag, arguments in (("edgeguard", []), ("edgeguard-addon", ["--build-arg=BUILD_ARCH=amd64"])):
            subprocess.run([*self.command, "build", *flags, *arguments, f"--tag={tag}", CHECKOUT_DIRECTORY], check=True)

    def _build_from_text(self, tag: str, dockerfile: str, context: Path) -> None:
        command = [*self.command, "build", f"--tag={tag}", "--file=-", context]
        subprocess.run(command, input=dockerfile, text=True, check=True)


class ImageContainer:
    """It has the network namespace of this process."""

    def __init__(self, buildah: Buildah, image: str, volumes: Sequence[str], flags: Sequence[str] = ()) -> None:
        self._buildah = buildah
        self.name = buildah.run_command("from", "--pull-never", "--add-host=mosquitto:127.0.0.1", f"localhost/{image}")
        self.config: dict[str, Any] = json.loads(buildah.run_command("inspect", self.name))["Docker"]["config"]
        # buildah would mount its own directory over a bind mount at the path of a VOLUME.
        for path in self.config.get("Volumes") or ():
            buildah.run_command("config", f"--volume={path}-", self.name)
        self._flags = [*flags, *(f"--volume={volume}" for volume in volumes)]

    def start_process(self, command: Sequence[str], environment: Mapping[str, str] | None = None) -> CapturedProcess:
        return CapturedProcess(self._wrap_command(command, environment or {}))

    def try_command(self, command: Sequence[str], stdin: bytes = b"") -> tuple[int, str]:
        """Return the exit status and the output."""
        result = subprocess.run(self._wrap_command(command, {}), input=stdin, capture_output=True)
        return result.returncode, (result.stdout + result.stderr).decode()

    def remove(self) -> None:
        self._buildah.run_command("rm", self.name)

    def _wrap_command(self, command: Sequence[str], environment: Mapping[str, str]) -> list[str]:
        variables = [f"--env={name}={value}" for name, value in environment.items()]
        return [*self._buildah.command, "run", *self._flags, *variables, self.name, "--", *command]
