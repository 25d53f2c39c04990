"""Runs edgeguard as a subprocess, and reads a process's resource usage from /proc."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from tools.testing.polling import DEFAULT_TIMEOUT_SECONDS, wait_until

EDGEGUARD_COMMAND = (sys.executable, "-m", "edgeguard")


class CapturedProcess:
    """A long-running subprocess. Background threads collect its standard output and its log (standard error)."""

    def __init__(self, command: Sequence[str | Path], environment: Mapping[str, str] | None = None) -> None:
        self.process = subprocess.Popen(
            command,
            env=os.environ | dict(environment or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._output_lines: list[str] = []
        self._log_lines: list[str] = []
        self._output_reader = _start_reader(self.process.stdout, self._output_lines)
        self._log_reader = _start_reader(self.process.stderr, self._log_lines)

    @property
    def json_lines(self) -> list[dict[str, Any]]:
        """Every complete line of standard output so far, parsed as JSON."""
        return [json.loads(line) for line in list(self._output_lines) if line.endswith("\n")]

    @property
    def log(self) -> str:
        return "".join(self._log_lines)

    def wait_for_log(self, text: str, timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        wait_until(lambda: text in self.log or not self._log_reader.is_alive(), f"{text!r} in the log", timeout_seconds)
        if text not in self.log:
            raise RuntimeError(f"the process exited without logging {text!r}:\n{self.log}")

    def stop(
        self, signal_number: signal.Signals = signal.SIGTERM, timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    ) -> int:
        """Send `signal_number`, wait for the process to exit, and return its exit status."""
        self.process.send_signal(signal_number)
        exit_status = self.process.wait(timeout_seconds)
        self._output_reader.join()
        self._log_reader.join()
        return exit_status


class DaemonProcess(CapturedProcess):
    """`edgeguard run --json`, or another edgeguard `command` that runs until it is stopped."""

    def __init__(
        self, config: Path, environment: Mapping[str, str] | None = None, command: Sequence[str] = ("run", "--json")
    ) -> None:
        super().__init__([*EDGEGUARD_COMMAND, *command, "-c", config], environment)

    @property
    def alerts(self) -> list[dict[str, Any]]:
        return self.json_lines


def _start_reader(stream: IO[str], lines: list[str]) -> threading.Thread:
    def read_lines() -> None:
        with stream:
            for line in stream:
                lines.append(line)

    reader = threading.Thread(target=read_lines)
    reader.start()
    return reader


@dataclass(frozen=True)
class ResourceUsage:
    cpu_seconds: float
    resident_mb: float
    thread_count: int
    descriptor_count: int
    wakeup_count: int
    """Voluntary context switches, summed over all threads."""
    disk_bytes_written: int


def read_resource_usage(pid: int) -> ResourceUsage:
    proc_directory = Path(f"/proc/{pid}")
    task_directories = list((proc_directory / "task").iterdir())
    user_ticks, system_ticks = _read_stat_fields(proc_directory / "stat")[11:13]
    return ResourceUsage(
        (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK"),
        _read_proc_field(proc_directory / "status", "VmRSS") * 1024 / 1e6,
        len(task_directories),
        len(list((proc_directory / "fd").iterdir())),
        sum(_read_proc_field(task / "status", "voluntary_ctxt_switches") for task in task_directories),
        _read_proc_field(proc_directory / "io", "write_bytes"),
    )


def list_child_pids(pid: int) -> list[int]:
    child_pids = []
    for stat_file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # The process may exit between the glob and the read.
            if int(_read_stat_fields(stat_file)[1]) == pid:
                child_pids.append(int(stat_file.parent.name))
    return child_pids


def _read_stat_fields(stat_file: Path) -> list[str]:
    """Return the fields after the command name, which may itself contain spaces and parentheses."""
    return stat_file.read_text().rpartition(")")[2].split()


def _read_proc_field(file: Path, name: str) -> int:
    try:
        lines = file.read_text().splitlines()
    except (FileNotFoundError, ProcessLookupError):  # The thread may exit between the listing and the read.
        return 0
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))
