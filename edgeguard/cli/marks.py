"""`edgeguard marks`: lists, adds, removes and exports false-alarm marks. A running daemon picks up the changes."""

from argparse import Namespace

from edgeguard.cli.alerts import format_alert, get_config_hint
from edgeguard.cli.config_file import read_config
from edgeguard.daemon import clock
from edgeguard.errors import MarkError
from edgeguard.labels import LabelRegistry, load_manifest
from edgeguard.sinks.console import format_json
from edgeguard.storage.clips import ClipStore
from edgeguard.storage.export import export_marked_clips
from edgeguard.storage.history import History, Mark


def main(arguments: Namespace) -> int:
    config = read_config(arguments.config)
    history = History(config.state_dir, load_manifest().embedding_version)
    marks = history.read_marks()[0]
    if arguments.action and not history.database.path.exists():
        raise MarkError(f"There are no alerts or marks in {config.state_dir}." + get_config_hint(arguments))
    try:
        match arguments.action:
            case "add":
                _add_mark(history, _normalize_id(arguments.id), config.registry)
            case "undo":
                _remove_marks(history, marks, _normalize_id(arguments.id), config.registry)
            case "export":
                clip_count = export_marked_clips(marks, ClipStore(config.state_dir), arguments.directory)
                print(f"{clip_count} of {len(marks)} marks have a clip, now in {arguments.directory}.")
            case None if marks or arguments.json:
                _print_marks(history, marks, arguments.json, config.registry)
            case None:
                print(f"There are no marks in {config.state_dir}." + get_config_hint(arguments))
    except MarkError as error:
        raise MarkError(f"Cannot {arguments.action}: {error}.") from None
    return 0


def _normalize_id(argument: str) -> str:
    """An argument can contain bytes that are not UTF-8, which SQLite would reject."""
    return argument.encode(errors="replace").decode().strip().lower()


def _add_mark(history: History, alert_id: str, registry: LabelRegistry) -> None:
    raised_ids = [entry.alert.id for entry in history.read_entries() if not entry.alert.mark]
    mark = history.add_mark(
        raised_ids[-1] if alert_id == "last" and raised_ids else alert_id, clock.get_time(), registry
    )
    print(f"Marked: {format_alert(mark.alert, registry)}\nTo remove the mark: edgeguard marks undo {mark.alert.id}")


def _remove_marks(history: History, marks: list[Mark], selector: str, registry: LabelRegistry) -> None:
    """`selector` is a mark's ID, `last` or `void`."""
    marks_by_keyword = {"last": marks[-1:], "void": [mark for mark in marks if mark.is_stale]}
    for mark_id in [mark.alert.id for mark in marks_by_keyword.get(selector, [])] or [selector]:
        print(f"No longer marked: {format_alert(history.remove_mark(mark_id).alert, registry)}")


def _print_marks(history: History, marks: list[Mark], use_json: bool, registry: LabelRegistry) -> None:
    suppressed_counts = history.timeline.count_suppressed([mark.alert.id for mark in marks])
    for mark in marks:
        suppressed_count = suppressed_counts[mark.alert.id]
        if use_json:
            fields = {"id": mark.alert.id, "time": mark.time, "void": mark.is_stale, "suppressed": suppressed_count}
            print(format_json(fields | {"alert": mark.alert}))
        else:
            status = "VOID" if mark.is_stale else f"suppressed {suppressed_count} of the alerts in the history"
            print(f"{format_alert(mark.alert, registry)}; {status}")
    if any(mark.is_stale for mark in marks) and not use_json:
        print("A void mark is from an earlier model, or is damaged, and suppresses nothing. Mark its sound again.")
        print("To remove them all: edgeguard marks undo void")
