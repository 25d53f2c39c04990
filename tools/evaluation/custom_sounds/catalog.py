"""Selects the held-out sounds that are taught, by their metadata alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tools.datasets.sources import hash_to_fraction
from tools.evaluation.custom_sounds.scenes import AudioFile

EXAMPLE_COUNT, MAX_TAKE_COUNT = 3, 6
SIGNALS, MACHINES, IRREGULAR, REPLAYED = "bells and alarms", "machines", "knocks and barks", "one recording, replayed"

_FAMILIES_BY_LABEL = {
    **dict.fromkeys(("doorbell", "phone", "smoke_alarm", "kettle", "small_bell", "car_horn"), SIGNALS),
    **dict.fromkeys(("appliance", "blender", "drone", "power_tool", "pump", "shaver", "vacuum_cleaner"), MACHINES),
    **dict.fromkeys(("door", "impact", "knock", "dog_bark"), IRREGULAR),
}
_DEVICE_ORIGINS = ("VincentErb/AlisonProject", "alifwr/acoustic-event-recognition")
"""Their authors recorded each source several times, with one file for each take."""
_REPLAYED_LABELS = ("ringtone", "doorbell")
_MIN_FILE_COUNT = 5
_MAX_SOUNDS_PER_LABEL = 5


@dataclass(frozen=True)
class TaughtSound:
    name: str
    family: str
    examples: Sequence[AudioFile]
    takes: Sequence[AudioFile]
    """Other recordings of the same source. In the family REPLAYED, they are the one recording again."""

    def is_source_of(self, file: AudioFile) -> bool:
        example = self.examples[0]
        return (file.origin, file.label, file.group) == (example.origin, example.label, example.group)


def select_sounds(held_out_files: Sequence[AudioFile], test_files: Sequence[AudioFile]) -> list[TaughtSound]:
    """A source is a group: one device, or one long recording that a dataset has cut into clips."""
    groups = defaultdict(list)
    candidates = [*(file for file in held_out_files if file.origin in _DEVICE_ORIGINS), *test_files]
    for file in sorted(candidates, key=lambda file: hash_to_fraction(file.name)):
        # An air conditioner is a constant background, and no event.
        if file.label in _FAMILIES_BY_LABEL and "AirConditioner" not in file.group:
            groups[file.label, file.origin, file.group].append(file)
    sounds_by_label = defaultdict(list)
    for (label, _, group), files in sorted(groups.items()):
        if len(files) >= _MIN_FILE_COUNT:
            examples, takes = files[:EXAMPLE_COUNT], files[EXAMPLE_COUNT:][:MAX_TAKE_COUNT]
            name = f"{label} {group.rpartition(':')[2]}"
            sounds_by_label[label].append(TaughtSound(name, _FAMILIES_BY_LABEL[label], examples, takes))
    for file in sorted((*held_out_files, *test_files), key=lambda file: hash_to_fraction(file.name)):
        if file.label in _REPLAYED_LABELS and file.origin not in _DEVICE_ORIGINS and "speech/" not in file.name:
            sound = TaughtSound(f"{file.label} {file.name[-20:]}", REPLAYED, [file] * EXAMPLE_COUNT, [file])
            sounds_by_label[REPLAYED, file.label].append(sound)
    return [sound for sounds in sounds_by_label.values() for sound in sounds[:_MAX_SOUNDS_PER_LABEL]]
