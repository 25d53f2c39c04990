"""Runs the real installer on a fake machine: a directory for its files, and mocks of apt, pip and systemd."""

import io
import sys
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import CompletedProcess

import pytest

from systemd.installer import install
from systemd.installer.__main__ import main
from systemd.installer.machine import Machine

DEFAULT_RESPONSES = {
    "StatusText": (0, "Listening"),
    " check": (0, "note microphones: HDMI\nnote microphones: USB Audio (hw:1,0)\nok   broker: a test alert on x\n"),
    "config_probe": (0, '{"second_opinion_mode": "light", "camera_kinds": []}'),
}


@dataclass(frozen=True)
class FakeMachine(Machine):
    commands: list[str] = field(default_factory=list)
    running_services: set[str] = field(default_factory=set)
    responses: dict = field(default_factory=dict)
    """Maps a substring of a command to its response. The entry that was added last has priority.

    A response is (exit status, output), an exception to raise, a function that returns a response, a list of
    responses to use in turn, or None to run the release's program for real.
    """

    def try_command(self, *command):
        arguments = [str(argument) for argument in command]
        self.commands.append(command_line := " ".join(arguments))
        response = self._find_response(command_line)
        if isinstance(response, BaseException):
            raise response
        if response is None:
            program_index = next(index for index, argument in enumerate(arguments) if "/release-" in argument)
            module = ["-m", "edgeguard"] if arguments[program_index].endswith("edgeguard") else []
            return super().try_command(sys.executable, *module, *arguments[program_index + 1 :])
        match arguments:
            case ["install", "--directory", *_, directory]:
                Path(directory).mkdir(parents=True, exist_ok=True)
            case ["setpriv", *_] if not response[0]:
                user_command = arguments[arguments.index(f"HOME={self.state_directory}") + 1 :]
                if user_command[0] in ("cp", "mv", "rm"):
                    return super().try_command(*user_command)
            case ["systemctl", "restart", name] if not response[0]:
                self.running_services.add(name)
            case ["systemctl", "stop", name]:
                self.running_services.discard(name)
            case ["systemctl", "show", _, "--property=ActiveState", name]:
                response = 0, "active" if name in self.running_services else "inactive"
        return CompletedProcess(arguments, *response)

    def find_commands(self, substring):
        return [command_line for command_line in self.commands if substring in command_line]

    @property
    def config_file(self):
        return self.config_directory / "edgeguard.yaml"

    def _find_response(self, command_line):
        matches = (response for substring, response in reversed(self.responses.items()) if substring in command_line)
        response = next(matches, (0, ""))
        if isinstance(response, list):
            response = response.pop(0) if response else (0, "")
        return response() if callable(response) else response


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(install, "DISCOVERY_DELAY_SECONDS", 0)
    machine = FakeMachine(tmp_path / "root", responses=dict(DEFAULT_RESPONSES))
    (machine.root / "run/systemd/system").mkdir(parents=True)
    return machine


@pytest.fixture
def run_installer(machine, monkeypatch, capsys):
    """Return the exit status and the output. With `typed_lines`, standard input is a terminal."""

    def run_main(*flags, stdin_text="", typed_lines=None):
        stdin = io.StringIO(stdin_text if typed_lines is None else "".join(f"{line}\n" for line in typed_lines))
        stdin.isatty = lambda: typed_lines is not None
        monkeypatch.setattr("sys.stdin", stdin)
        monkeypatch.setattr("getpass.getpass", lambda _: stdin.readline().rstrip("\n"))
        return main(flags, machine), "".join(capsys.readouterr())

    return run_main
