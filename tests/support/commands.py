"""Runs a command in the test's process, which saves the start-up time of a subprocess."""

import importlib

from edgeguard.cli.parser import build_parser


def run_in_process(capsys, *arguments, expected_exit_code=0):
    """Return the captured output. An EdgeguardError propagates."""
    namespace = build_parser().parse_args(list(map(str, arguments)))
    exit_code = importlib.import_module(f"edgeguard.cli.{namespace.command}").main(namespace)
    output = capsys.readouterr()
    assert exit_code == expected_exit_code, output.err
    return output
