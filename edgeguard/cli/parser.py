"""The flags of every command. They are here, and not in the commands' modules, so that `--help` imports no command."""

from argparse import SUPPRESS, ArgumentParser
from pathlib import Path
from typing import Any

from edgeguard import __version__

_CONFIG_HELP = "the YAML config file; without one, every key has its default"
_JSON_ALERTS_HELP = "print a line of JSON for each alert, when it starts"


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="edgeguard", description="Detects sound events and publishes alerts over MQTT.")
    parser.add_argument("--version", action="version", version=f"edgeguard {__version__}")
    parser.add_argument("-c", "--config", type=Path, metavar="FILE", help=_CONFIG_HELP)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_run_command(commands)
    _add_demo_command(commands)
    _add_scan_command(commands)
    _add_evaluate_command(commands)
    _add_alerts_command(commands)
    _add_marks_command(commands)
    _add_sounds_command(commands)
    _add_mode_command(commands)
    _add_mute_command(commands)
    _add_command(commands, "worker", "verify the uncertain sounds of the devices on a broker (second opinion)")
    _add_check_command(commands)
    _add_download_command(commands)
    _add_status_command(commands)
    _add_backup_commands(commands)
    return parser


def _add_command(commands: Any, name: str, summary: str) -> ArgumentParser:
    parser: ArgumentParser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
    # With SUPPRESS, a `-c` before the command is not overwritten by this one's default.
    parser.add_argument("-c", "--config", type=Path, metavar="FILE", default=SUPPRESS, help=_CONFIG_HELP)
    return parser


def _add_run_command(commands: Any) -> None:
    parser = _add_command(commands, "run", "run the daemon: detect sounds and publish alerts until stopped")
    parser.add_argument("--json", action="store_true", help=_JSON_ALERTS_HELP)


def _add_demo_command(commands: Any) -> None:
    parser = _add_command(commands, "demo", "run the daemon on synthesized audio, with no microphone or broker")
    parser.add_argument("--json", action="store_true", help=_JSON_ALERTS_HELP)
    parser.add_argument("--fast", action="store_true", help="process the audio faster than real time")


def _add_scan_command(commands: Any) -> None:
    parser = _add_command(commands, "scan", "detect alerts in recordings")
    parser.add_argument("files", nargs="+", metavar="FILE", help="audio, video, an image, or a directory of them")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help=_JSON_ALERTS_HELP)
    formats.add_argument("--csv", action="store_true", help="print a CSV row for each alert, with its start and end")
    parser.add_argument("--summary", action="store_true", help="print each file's peak scores instead of alerts")
    parser.add_argument("--second-opinion", action="store_true", help="verify with the worker's models")
    parser.add_argument(
        "--annotate", type=Path, metavar="OUT.mp4", help="draw the faces, scores and alerts on a copy of one video"
    )
    parser.add_argument(
        "--plot",
        nargs="?",
        const=Path("edgeguard-scan.png"),
        type=Path,
        metavar="IMAGE",
        help="plot the scores and alerts to a .png, .svg or .pdf file (default: %(const)s)",
    )


def _add_evaluate_command(commands: Any) -> None:
    parser = _add_command(commands, "evaluate", "measure accuracy on your own recordings, or on face crops")
    parser.add_argument(
        "directory",
        type=Path,
        metavar="DIR",
        help="contains recordings with annotation files, or a subdirectory for each label",
    )
    parser.add_argument(
        "--map",
        action="append",
        default=[],
        dest="mappings",
        metavar="CLASS=LABEL",
        help="count the dataset's CLASS as LABEL, `everyday` or `skip`; repeatable; or a CSV file of such pairs",
    )
    parser.add_argument("--second-opinion", action="store_true", help="verify uncertain scores as `scan` does with it")
    parser.add_argument("--json", action="store_true", help="print the metrics as one JSON object")
    parser.add_argument("--suggest", action="store_true", help="print thresholds tuned to the recordings, as YAML")
    parser.add_argument("--report", type=Path, metavar="FILE", help="write an HTML report")


def _add_alerts_command(commands: Any) -> None:
    parser = _add_command(commands, "alerts", "list the alert history, including the alerts that marks suppressed")
    parser.add_argument("--since", metavar="TIME", help="a date, a local time, an age such as 12h or 7d, or `today`")
    parser.add_argument("--place", action="append", metavar="NAME", help="only this place; may be repeated")
    parser.add_argument("--label", action="append", metavar="LABEL", help="only this label; may be repeated")
    parser.add_argument("--outages", action="store_true", help="list when a place could not hear or see instead")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print a line of JSON for each alert")
    formats.add_argument("--csv", action="store_true", help="print CSV, for a spreadsheet")


def _add_marks_command(commands: Any) -> None:
    parser = _add_command(commands, "marks", 'list the "false alarm" marks, or add, undo or export them')
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each mark")
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    add_parser = _add_command(actions, "add", "mark an alert as a false alarm, so that similar sounds are suppressed")
    add_parser.add_argument("id", metavar="ID", help="an ID from `edgeguard alerts`, or `last`")
    undo_parser = _add_command(actions, "undo", "remove a mark")
    undo_parser.add_argument("id", metavar="ID", help="an ID from `edgeguard marks`, `last`, or `void` for stale marks")
    export_parser = _add_command(actions, "export", "copy the marked clips to a directory that the training tools read")
    export_parser.add_argument("directory", type=Path, metavar="DIR")


def _add_mode_command(commands: Any) -> None:
    parser = _add_command(commands, "mode", "show or set the mode, which selects the sounds that raise alerts")
    parser.add_argument("name", nargs="?", type=str.lower, metavar="NAME", help="home, away or night")


def _add_mute_command(commands: Any) -> None:
    parser = _add_command(commands, "mute", "mute the running daemon's alerts, except for smoke and CO alarms")
    parser.add_argument("places", nargs="*", metavar="PLACE", help="the places to mute (default: all)")
    duration = parser.add_mutually_exclusive_group()
    duration.add_argument("--minutes", type=float, help="1 to 1440 (default: home_assistant.mute_minutes, or 30)")
    duration.add_argument("--off", action="store_true", help="end the mute")


def _add_status_command(commands: Any) -> None:
    parser = _add_command(commands, "status", "report whether the running daemon can hear and deliver alerts")
    parser.add_argument("--json", action="store_true", help="print the report as one JSON object")
    parser.add_argument("--worker", action="store_true", help="report on the running worker instead")
    parser.add_argument("--liveness", action="store_true", help="fail only if the process is stopped or stalled")


def _add_backup_commands(commands: Any) -> None:
    parser = _add_command(commands, "backup", "save the history, marks, clips, settings, custom sounds and config")
    parser.add_argument("file", type=Path, metavar="FILE", help="the ZIP file to write; the daemon may be running")
    parser = _add_command(commands, "restore", "replace the state of a stopped daemon with a backup")
    parser.add_argument("file", type=Path, metavar="FILE", help="a file that `edgeguard backup` wrote")


def _add_download_command(commands: Any) -> None:
    parser = _add_command(commands, "download", "download YAMNet, and the other third-party models of the config")
    parser.add_argument("--directory", type=Path, metavar="DIR", help="instead of `models` under `state_dir`")
    parser.add_argument("--worker", action="store_true", help="also the models of a worker")
    parser.add_argument("--camera", action="store_true", help="also the face detector")


def _add_sounds_command(commands: Any) -> None:
    parser = _add_command(commands, "sounds", "list the labels, or teach or remove a custom sound")
    parser.set_defaults(all=False, json=False)
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    list_parser = _add_command(actions, "list", "list the labels: on or off, built in or custom, and measured or not")
    list_parser.add_argument("--all", action="store_true", help="also list every AudioSet class")
    list_parser.add_argument("--json", action="store_true", help="print a line of JSON for each label")
    add_parser = _add_command(actions, "add", "learn a custom sound from examples, or replace the one of that name")
    add_parser.add_argument("name", metavar="NAME", help="up to 64 characters")
    add_parser.add_argument("files", nargs="+", metavar="FILE", help="three to five recordings of it, of up to 60 s")
    add_parser.add_argument("--as", dest="target_label", metavar="LABEL", help="raise this label, such as smoke_alarm")
    remove_parser = _add_command(actions, "remove", "delete a custom sound and its audio")
    remove_parser.add_argument("name", metavar="NAME")


def _add_check_command(commands: Any) -> None:
    parser = _add_command(commands, "check", "test the config, models, microphones, cameras and broker")
    parser.add_argument("--worker", action="store_true", help="test a worker instead: its config, models and broker")
    parser.add_argument(
        "--test-alert", action="store_true", help="send a test alert to the broker and each destination"
    )
    parser.add_argument(
        "--listen",
        nargs="?",
        const=float("inf"),
        type=float,
        metavar="SECONDS",
        help="then show each place's live level and scores, for SECONDS or until Ctrl-C",
    )
