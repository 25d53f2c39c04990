"""Maps the class names of a dataset to labels: the well-known names, and the user's `--map`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from edgeguard.config.label_names import LABELS_BY_ALIAS
from edgeguard.errors import ConfigError, EdgeguardError
from edgeguard.evaluation.annotations.text_file import DELIMITERS, TextFile, split_line
from edgeguard.evaluation.label_matcher import LabelMatcher
from edgeguard.evaluation.metrics import BACKGROUND_LABEL
from edgeguard.labels import SMOKE_ALARM, LabelRegistry, convert_to_snake_case, load_household_labels
from edgeguard.sources.display import sanitize_file_name

SKIP = "skip"
"""The mapping target of a class whose recordings are not evaluated."""

# From ESC-50, UrbanSound8K, DCASE's tasks and common usage. AudioSet's names are in LABELS_BY_ALIAS.
_CLASS_NAMES_BY_LABEL = {
    SMOKE_ALARM: ("smoke detector alarm",),
    "glass_breaking": ("breaking glass", "glass break", "shatter", "glass shatter", "glass shattering"),
    "gunshot": ("gunshot and gunfire",),
    "siren": ("ambulance siren", "police siren", "police car siren", "fire engine fire truck siren"),
    "baby_crying": ("crying baby",),
    "dog_bark": ("dog", "dog barking", "barking", "dog barking whining"),
    "car_horn": ("vehicle horn and car horn and honking",),
    "cough": ("coughing",),
    "sneeze": ("sneezing",),
    "door_knock": ("door wood knock", "knocking", "door knocking"),
    "running_water": ("water tap running", "water tap faucet", "tap running"),
    "appliance_beep": ("microwave beep",),
    "alarm_clock": ("clock alarm",),
    "phone_ringing": ("phone ring", "telephone ringing", "telephone bell ringing", "ringtone"),
    "cat_meow": ("cat", "meowing"),
    "snoring": ("snore",),
    "shouting": ("yelling",),
    "speech": ("talking", "people talking", "people speaking", "male speech", "female speech"),
}
_BACKGROUND_NAMES = (BACKGROUND_LABEL, "false alarm", "false alert", "false positive")


def build_label_matcher(registry: LabelRegistry) -> LabelMatcher:
    """Match the audio labels of `registry`, the household labels, and their well-known names.

    Other AudioSet classes are left out, so that a class such as `rain` is background audio unless the config names it.
    """
    labels = (*registry.audio_labels, *load_household_labels())
    synonyms = {name: label for label, names in _CLASS_NAMES_BY_LABEL.items() for name in names} | LABELS_BY_ALIAS
    return LabelMatcher(labels, synonyms | {registry.get_title(label): label for label in labels})


def build_class_matcher(registry: LabelRegistry, mapping: Mapping[str, str]) -> LabelMatcher:
    """Also match the names for background audio, and before all others the keys of `mapping`."""
    matcher = build_label_matcher(registry)
    # `marks export` writes the directories `not_<label>`.
    background_names = (*_BACKGROUND_NAMES, *(f"not_{label}" for label in matcher.labels))
    matcher.add_synonyms(dict.fromkeys(background_names, BACKGROUND_LABEL))
    matcher.override_names(mapping)
    return matcher


def parse_mappings(arguments: Sequence[str], registry: LabelRegistry) -> dict[str, str]:
    """Return the target of each class in the values of `--map`: a label, BACKGROUND_LABEL or SKIP."""
    mapping: dict[str, str] = {}
    for argument in arguments:
        class_name, separator, target = argument.rpartition("=")
        is_pair = separator and not Path(argument).is_file()
        for origin, name, text in [("--map", class_name, target)] if is_pair else _read_mapping_file(Path(argument)):
            label = _resolve_target(convert_to_snake_case(text), registry, origin)
            if mapping.setdefault(name.strip(), label) != label:
                raise ConfigError(
                    f"{origin}: the class {name!r} is mapped to both {mapping[name.strip()]} and {label}."
                )
    return mapping


def _read_mapping_file(path: Path) -> list[tuple[str, str, str]]:
    """Return the position, the class and the target of each row."""
    file = TextFile(path, sanitize_file_name(path))
    if not path.is_file():
        raise ConfigError(f"--map takes CLASS=LABEL or a CSV file, but {file.name} is neither.")
    try:
        lines = file.read_head()
        delimiter = max(DELIMITERS, key=lambda candidate: sum(len(split_line(line, candidate)) > 1 for line in lines))
        rows, columns, column_count = list(file.read_rows(delimiter)), (0, 1), 2
    except EdgeguardError as error:
        raise ConfigError(str(error)) from None
    for index, row in enumerate(rows):
        if {"class", "label"} <= set(header := [cell.casefold() for cell in row.cells]):
            rows, columns, column_count = rows[index + 1 :], (header.index("class"), header.index("label")), len(header)
            break
    if not rows:
        raise ConfigError(f"{file.name} has no row with a class and a label.")
    for line_number, cells in rows:
        if not max(columns) < len(cells) <= column_count:
            raise ConfigError(
                f"{file.name}, line {line_number}: each row must have a class and a label. "
                "Any other column needs a header with `class` and `label`."
            )
    return [(f"{file.name}, line {number}", cells[columns[0]], cells[columns[1]]) for number, cells in rows]


def _resolve_target(name: str, registry: LabelRegistry, origin: str) -> str:
    # Imported lazily, because it imports PyYAML.
    from edgeguard.config.sounds import resolve_label

    if name in (BACKGROUND_LABEL, SKIP):
        return name
    try:
        spec = resolve_label(name, registry)
    except ConfigError as error:
        raise ConfigError(f"{origin}: {error}") from None
    if spec.source != "audio":
        raise ConfigError(f"{origin}: {name} is a camera's label, and not a sound.")
    return spec.name
