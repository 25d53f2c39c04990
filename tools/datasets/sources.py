"""List and read the recordings of a directory with a manifest, and of the public sources in sources.csv."""

import csv
import re
import subprocess
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tools.datasets.clips import Recording

SOURCES_PATH = Path(__file__).with_name("sources.csv")
FREESOUND_PREFIX = "freesound-"
"""With a Freesound id, this forms a group name that is the same in every source."""

_DEBIAN_PREFIX = "debian:"
_AUDIO_SUFFIX = re.compile(r"\.(wav|wave|mp3|ogg|oga|opus|flac|m4a|aac|webm|aif|aiff|au|caf|3gp|mp4)$", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    cache_key: str
    """Changes whenever the files that the source selects do."""
    recordings: list[Recording]
    read_file: Callable[[str], bytes]


def hash_to_fraction(name: str) -> float:
    """Hash `name` to a number in [0, 1) that is uniformly distributed and the same in every process."""
    return zlib.crc32(name.encode()) * 0.6180339887498949 % 1


def read_table(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def load_manifest_source(directory: Path) -> Source:
    recordings = [
        Recording(row["file"], row["origin"], row["label"], row["group"], row["split"], is_weakly_labeled=False)
        for row in read_table(directory / "manifest.csv")
    ]
    return Source(f"manifest-{len(recordings)}", recordings, lambda name: (directory / name).read_bytes())


def load_public_sources(download_directory: Path, excluded_groups: set[str], *, skip_missing: bool) -> Iterator[Source]:
    """Yield a source for each row of sources.csv, without the recordings of `excluded_groups`.

    If `skip_missing` is True, skip the origins that are not in `download_directory`.
    """
    for row in read_table(SOURCES_PATH):
        if skip_missing and not _get_origin_root(row["origin"], download_directory).exists():
            continue
        source = select_recordings(row, *open_origin(row["origin"], row["version"], download_directory))
        yield replace(source, recordings=[item for item in source.recordings if item.group not in excluded_groups])


def open_origin(origin: str, version: str, download_directory: Path) -> tuple[list[str], Callable[[str], bytes]]:
    """Download a GitHub repository or a Debian package if needed. Return its paths, and a function that reads one."""
    root = _get_origin_root(origin, download_directory)
    if origin.startswith(_DEBIAN_PREFIX):
        if not root.exists():
            directory = root.parent
            directory.mkdir(parents=True, exist_ok=True)
            package = f"{origin.removeprefix(_DEBIAN_PREFIX)}={version}"
            subprocess.run(["apt-get", "download", package], cwd=directory, check=True)
            subprocess.run(["dpkg-deb", "--extract", *directory.glob("*.deb"), root], check=True)
        paths = [str(path.relative_to(root)) for path in root.rglob("*") if path.is_file() and not path.is_symlink()]
        return paths, lambda path: (root / path).read_bytes()
    if not root.exists():
        subprocess.run(["git", "clone", "--bare", f"https://github.com/{origin}", root], check=True)

    def run_git(*arguments: str) -> bytes:
        return subprocess.run(["git", "-C", root, *arguments], check=True, capture_output=True).stdout

    paths = run_git("ls-tree", "-rz", "--name-only", version).decode(errors="replace").split("\0")
    return paths, lambda path: run_git("cat-file", "blob", f"{version}:{path}")


def select_recordings(row: dict[str, str], paths: list[str], read_file: Callable[[str], bytes]) -> Source:
    """Apply the columns `match`, `limit` and `group` of a row of sources.csv to `paths`."""
    matching_paths = sorted(
        (path for path in paths if _AUDIO_SUFFIX.search(path) and re.search(row["match"], path)), key=hash_to_fraction
    )
    recordings = [
        Recording(path, row["origin"], row["label"], _get_group(row, path), "train", is_weakly_labeled=True)
        for path in matching_paths[: int(row["limit"])]
    ]
    checksum = zlib.crc32(repr(recordings).encode())
    return Source(f"{_escape_origin(row['origin'])}-{checksum:08x}", recordings, read_file)


def _get_group(row: dict[str, str], path: str) -> str:
    match = re.search(row["group"], path) if row["group"] else None
    if match and match.lastgroup == "freesound":
        return FREESOUND_PREFIX + match["freesound"]
    return f"{row['origin']}:{match[1] if match else path}"


def _get_origin_root(origin: str, download_directory: Path) -> Path:
    """Return the directory of the extracted package or the bare repository. A failed download does not create it."""
    return download_directory / _escape_origin(origin) / ("files" if origin.startswith(_DEBIAN_PREFIX) else "repo")


def _escape_origin(origin: str) -> str:
    return re.sub("[/:]", "+", origin)
