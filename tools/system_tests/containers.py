"""Disposable Debian systems, built with debootstrap and booted with systemd-nspawn."""

import argparse
import os
import pty
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tools.testing.polling import DEFAULT_TIMEOUT_SECONDS, wait_until

CHECKOUT_DIRECTORY = Path(__file__).resolve().parents[2]
DEBIAN_RELEASES = ("bookworm", "trixie")

LOCAL_CERTIFICATE_DIRECTORY = "usr/local/share/ca-certificates"
_NETWORK_VARIABLE_PREFIXES = ("HF_", "PIP_CERT", "PIP_INDEX_URL", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


@dataclass(frozen=True)
class Container:
    """It shares the host's network namespace, so it reaches a broker on the host's loopback interface."""

    root: Path
    init_pid: int

    def try_command(self, *command: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            self._wrap_command(command),
            env=_build_environment(),
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run_command(self, *command: str | Path, stdin: str = "") -> str:
        """Return the output of `command`. Exit the test if it fails."""
        result = self.try_command(*command, stdin=stdin)
        if result.returncode:
            raise SystemExit(f"FAIL {' '.join(map(str, command))} exited with {result.returncode}:\n{result.stdout}")
        return result.stdout.strip()

    def run_interactively(self, *command: str | Path, answers: Mapping[str, str]) -> str:
        """Run `command` on a pseudo-terminal, and type each value of `answers` when its key appears in the output."""
        master_fd, slave_fd = pty.openpty()
        terminal_options = {"stdin": slave_fd, "stdout": slave_fd, "stderr": slave_fd, "start_new_session": True}
        output, pending_answers = b"", dict(answers)
        with subprocess.Popen(self._wrap_command(command), env=_build_environment(), **terminal_options) as process:
            os.close(slave_fd)
            with open(master_fd, "r+b", buffering=0) as terminal, suppress(OSError):  # A closed terminal reads as EIO.
                while chunk := terminal.read(4096):
                    output += chunk
                    for prompt in [prompt for prompt in pending_answers if prompt.encode() in output]:
                        terminal.write(pending_answers.pop(prompt).encode() + b"\n")
        if process.returncode or pending_answers:
            raise SystemExit(f"FAIL {command[0]} exited with {process.returncode}:\n{output.decode()}")
        return output.decode().strip()

    def _wrap_command(self, command: tuple[str | Path, ...]) -> list[str | Path]:
        return ["nsenter", f"--target={self.init_pid}", "--all", "--root", "--wd", *command]


def _build_environment() -> dict[str, str]:
    inherited = {
        name: value for name, value in os.environ.items() if name.upper().startswith(_NETWORK_VARIABLE_PREFIXES)
    }
    return inherited | {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"}


def build_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--release", choices=DEBIAN_RELEASES, action="append", help="default: both")
    parser.add_argument("--cache", type=Path, default=Path("/var/cache/edgeguard-roots"), help="default: %(default)s")
    return parser


def require_programs(packages_by_program: Mapping[str, str]) -> None:
    """Exit unless this process is root and every program is on the PATH."""
    if os.geteuid():
        raise SystemExit("This test needs root.")
    if missing_packages := [package for program, package in packages_by_program.items() if not shutil.which(program)]:
        raise SystemExit(f"First run: apt install {' '.join(missing_packages)}")


def bootstrap_root(root: Path, release: str, *debootstrap_flags: str) -> Path:
    """Build a root file system of `release` in `root`, unless an earlier run has built it."""
    if not root.exists():
        print(f"Building a root file system of {release} in {root}")
        temporary_root = root.with_suffix(".unfinished")
        shutil.rmtree(temporary_root, ignore_errors=True)
        temporary_root.mkdir(parents=True)
        command = ["debootstrap", "--variant=minbase", *debootstrap_flags, release, temporary_root]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        temporary_root.rename(root)
    return root


def copy_checkout(destination: Path) -> None:
    """Copy the files of the working tree that git does not ignore."""
    command = ["git", "ls-files", "-z", "-co", "--exclude-standard"]
    for name in filter(None, subprocess.check_output(command, cwd=CHECKOUT_DIRECTORY, text=True).split("\0")):
        if os.path.lexists(CHECKOUT_DIRECTORY / name):
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(CHECKOUT_DIRECTORY / name, destination / name, follow_symlinks=False)


def export_commit(commit: str, destination: Path) -> None:
    destination.mkdir(parents=True)
    archive = subprocess.check_output(["git", "archive", commit], cwd=CHECKOUT_DIRECTORY)
    subprocess.run(["tar", "--extract", "--directory", destination], input=archive, check=True)


@contextmanager
def boot_container(cache_directory: Path, release: str) -> Iterator[Container]:
    """Boot a fresh copy of a minimal system, which has no Python. The copy stays on disk until the next run."""
    packages_flag = "--include=systemd,systemd-sysv,dbus,ca-certificates"
    template_root = bootstrap_root(cache_directory / release, release, packages_flag)
    root = cache_directory / f"{release}-used"
    shutil.rmtree(root, ignore_errors=True)
    subprocess.run(["cp", "--archive", template_root, root], check=True)
    shutil.copytree(Path("/", LOCAL_CERTIFICATE_DIRECTORY), root / LOCAL_CERTIFICATE_DIRECTORY, dirs_exist_ok=True)
    # With no systemd on the host, there is nothing to create a scope unit for the container.
    unit_flags = [] if Path("/run/systemd/system").is_dir() else ["--keep-unit"]
    nspawn = subprocess.Popen(
        ["systemd-nspawn", "--quiet", "--boot", "--register=no", "--console=pipe", *unit_flags, f"--directory={root}"],
        env=os.environ | {"SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"},
        stdin=subprocess.DEVNULL,
    )
    try:
        container = Container(root, wait_until(lambda: _find_init_pid(nspawn.pid), "the container's systemd"))
        wait_until(lambda: not container.try_command("systemctl", "is-active", "multi-user.target").returncode, "boot")
        container.run_command("update-ca-certificates")
        yield container
    finally:
        nspawn.terminate()
        nspawn.wait(DEFAULT_TIMEOUT_SECONDS)


def _find_init_pid(nspawn_pid: int) -> int | None:
    output = subprocess.run(["pgrep", f"--parent={nspawn_pid}", "--exact", "systemd"], capture_output=True).stdout
    return int(output) if output else None
