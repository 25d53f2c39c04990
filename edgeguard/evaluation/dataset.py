"""Finds the audio, image and text files in a directory tree of labeled examples."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from edgeguard.errors import EdgeguardError
from edgeguard.sources.display import sanitize_file_name

MAX_FILE_COUNT = 200_000
MAX_DEPTH = 32

AUDIO_SUFFIXES = (
    *(".aac", ".ac3", ".aif", ".aifc", ".aiff", ".amr", ".ape", ".au", ".caf", ".flac", ".m4a", ".mka", ".mp2", ".mp3"),
    *(".oga", ".ogg", ".opus", ".w64", ".wav", ".wave", ".weba", ".wma", ".wv"),
    *(".3gp", ".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ts", ".webm", ".wmv"),
)
IMAGE_SUFFIXES = (".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
TEXT_SUFFIXES = (".ann", ".csv", ".tsv", ".txt")

_IGNORED_NAMES = ("__macosx", "@eadir", "thumbs.db", "desktop.ini", "lost+found", "manifest.csv")


@dataclass(frozen=True)
class Example:
    path: Path
    directories: tuple[str, ...]
    """The names of the directories between the dataset's root and the file, outermost first."""

    @property
    def name(self) -> str:
        return sanitize_file_name("/".join((*self.directories, self.path.name)))


@dataclass
class Dataset:
    root: Path
    audio_examples: list[Example] = field(default_factory=list)
    image_examples: list[Example] = field(default_factory=list)
    text_files: list[Example] = field(default_factory=list)
    """The files that may hold annotations."""
    other_suffix_counts: Counter[str] = field(default_factory=Counter)
    empty_directories: list[str] = field(default_factory=list)
    read_errors: dict[str, str] = field(default_factory=dict)
    """By the name of the file or directory."""

    @property
    def name(self) -> str:
        return os.path.basename(os.path.abspath(self.root))

    @property
    def display_path(self) -> str:
        return sanitize_file_name(self.root)


def load_dataset(root: Path) -> Dataset:
    """List the files under `root`, without opening any."""
    dataset = Dataset(root)
    if not root.is_dir():
        reason = "is not a directory" if root.exists() else "does not exist"
        raise EdgeguardError(f"{dataset.display_path} {reason}. Name a directory of labeled recordings.")
    for index, example in enumerate(_walk_directory(root, (), set(), dataset)):
        if index == MAX_FILE_COUNT:
            raise EdgeguardError(f"{dataset.display_path} has more than {MAX_FILE_COUNT:,} files. Process it in parts.")
        suffix = example.path.suffix.lower()
        if suffix in TEXT_SUFFIXES and os.path.isfile(example.path):
            dataset.text_files.append(example)
        elif suffix not in AUDIO_SUFFIXES and suffix not in IMAGE_SUFFIXES:
            dataset.other_suffix_counts[sanitize_file_name(suffix) or "no suffix"] += 1
        elif not os.path.isfile(example.path):
            dataset.read_errors[example.name] = "it is a broken link, or not a regular file"
        else:
            (dataset.audio_examples if suffix in AUDIO_SUFFIXES else dataset.image_examples).append(example)
    return dataset


def _walk_directory(directory: Path, parts: tuple[str, ...], visited: set[Path], dataset: Dataset) -> Iterator[Example]:
    """Follow symbolic links, but skip directories in `visited`. `parts` is the path from the root to `directory`."""
    if len(parts) > MAX_DEPTH:
        raise EdgeguardError(f"{sanitize_file_name(parts[0])} has directories nested more than {MAX_DEPTH} deep.")
    if directory.resolve() in visited:
        return
    visited.add(directory.resolve())
    try:
        names = sorted(name for name in os.listdir(directory) if name[0] != "." and name.lower() not in _IGNORED_NAMES)
    except OSError as error:
        dataset.read_errors[sanitize_file_name("/".join(parts) or directory)] = str(error.strerror).lower()
        return
    if parts and not names:
        dataset.empty_directories.append(sanitize_file_name("/".join(parts)))
    for name in names:
        if os.path.isdir(path := directory / name):
            yield from _walk_directory(path, (*parts, name), visited, dataset)
        else:
            yield Example(path, parts)
