"""`edgeguard sounds`: lists the labels, and adds and removes custom sounds. A running daemon picks up the changes."""

import sys
from argparse import Namespace
from contextlib import closing

import msgspec
import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ, Float32Array
from edgeguard.cli.config_file import read_config
from edgeguard.config.label_names import LABELS_BY_ALIAS
from edgeguard.config.schema import Config
from edgeguard.errors import SourceError
from edgeguard.labels import LabelSpec, load_household_labels, load_optional_labels

_KIND_NAMES = {"built_in": "built in", "household": "built in", "audioset": "AudioSet", "custom": "custom"}


class _LabelRow(msgspec.Struct, frozen=True):
    """One line of `sounds list`. Its field names are the keys of `--json`."""

    label: str
    title: str
    kind: str
    enabled: bool
    places: list[str]
    """The places in which the config turns the label on."""
    measured: bool
    aliases: list[str]
    custom_sounds: list[str]
    """The names of the custom sounds that raise the label."""


def main(arguments: Namespace) -> int:
    config = read_config(arguments.config)
    match arguments.action:
        case "add":
            _add_sound(config, arguments)
        case "remove":
            # Imported here, so that `list` loads no model.
            from edgeguard.custom_sounds.teaching import remove_sound

            sound = remove_sound(config, arguments.name)
            print(f"Removed {sound.title}, with its audio.")
        case _:
            _print_labels(config, include_all=arguments.all, use_json=arguments.json)
    return 0


def _add_sound(config: Config, arguments: Namespace) -> None:
    from edgeguard.custom_sounds.teaching import check_example_count, teach_sound

    check_example_count(len(arguments.files))
    examples = [_read_example(path) for path in arguments.files]
    result = teach_sound(config, arguments.name, examples, arguments.target_label)
    sound = result.sound
    verb = "Replaced" if result.is_replacement else "Learned"
    print(f"{verb} {sound.title} from {len(examples)} examples, in {sound.directory}. It raises {sound.label}.")
    for warning in result.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    for place in config.places:
        if (rule := place.rules.get(sound.label)) and not rule.enabled and not rule.is_implicit:
            print(f"Warning: the config turns {sound.label} off in {place.name}.", file=sys.stderr)


def _read_example(path: str) -> Float32Array:
    """Decode the file `path`, but no further than the length limit."""
    from edgeguard.custom_sounds.store import MAX_EXAMPLE_SECONDS
    from edgeguard.custom_sounds.teaching import check_example
    from edgeguard.sources.display import sanitize_file_name
    from edgeguard.sources.ffmpeg import read_file
    from edgeguard.sources.resampler import convert_to_blocks

    samples: Float32Array = np.empty(0, np.float32)
    try:
        with closing(read_file(path, block_seconds=4)) as captures:
            for block in convert_to_blocks(captures):
                samples = np.concatenate([samples, block.samples])
                if len(samples) > MAX_EXAMPLE_SECONDS * SAMPLE_RATE_HZ:
                    break
    except SourceError as error:
        raise SourceError(f"{sanitize_file_name(path)}: {error}") from None
    check_example(samples, sanitize_file_name(path))
    return samples


def _print_labels(config: Config, include_all: bool, use_json: bool) -> None:
    optional_specs = load_optional_labels() if include_all else load_household_labels()
    specs = {**config.registry, **optional_specs}
    rows = [_build_row(spec, config) for label, spec in specs.items() if label not in LABELS_BY_ALIAS]
    if use_json:
        sys.stdout.write(msgspec.json.Encoder().encode_lines(rows).decode())
        return
    width = max(len(row.label) for row in rows)
    print(f"{'Label':{width}}  State  Kind      Accuracy      Notes")
    for row in rows:
        state, accuracy = "on" if row.enabled else "off", "measured" if row.measured else "not measured"
        line = f"{row.label:{width}}  {state:5}  {_KIND_NAMES[row.kind]:8}  {accuracy:12}  {_format_notes(row, config)}"
        print(line.rstrip())
    if not include_all:
        print("\nAny AudioSet class is a label too. To list them: edgeguard sounds list --all")
    for sound in config.registry.custom_sounds:
        if not sound.revision:
            print(f"Warning: {sound.directory} is damaged. Teach the sound again, or remove it.", file=sys.stderr)


def _build_row(spec: LabelSpec, config: Config) -> _LabelRow:
    label = spec.name
    places = [place.name for place in config.places if label in place.labels and place.rules[label].enabled]
    return _LabelRow(
        label,
        spec.title or config.registry.get_title(label),
        spec.kind,
        bool(places),
        places,
        spec.has_measured_accuracy,
        aliases=[alias for alias, target in LABELS_BY_ALIAS.items() if target == label],
        custom_sounds=[sound.title for sound in config.registry.custom_sounds if sound.label == label],
    )


def _format_notes(row: _LabelRow, config: Config) -> str:
    notes = {
        "only in": row.places if len(row.places) < len(config.places) else [],
        "custom sound:": row.custom_sounds,
        "also called": row.aliases,
    }
    return "; ".join(f"{prefix} {', '.join(names)}" for prefix, names in notes.items() if names)
