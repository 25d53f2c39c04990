import csv

import numpy as np
import pytest
import soundfile

from edgeguard.errors import MarkError
from edgeguard.storage.clips import ClipStore
from edgeguard.storage.export import export_marked_clips
from edgeguard.storage.history import Mark
from tests.support.web import build_alert
from tools.datasets.sources import load_manifest_source
from tools.testing.audio import generate_noise_burst


@pytest.fixture
def clips(tmp_path):
    store = ClipStore(tmp_path)
    for alert_id in ("a-0", "a-1", "a-2"):
        store.write_clip(alert_id, generate_noise_burst(10))
    return store


def build_mark(index, label="siren"):
    return Mark(build_alert(index, label), build_alert(index).time)


def test_export_run_twice_extends_manifest_that_training_tools_read(clips, tmp_path):
    output_directory = tmp_path / "export"
    assert export_marked_clips([build_mark(0)], clips, output_directory) == 1
    mark_without_clip = build_mark(9)
    assert (
        export_marked_clips([build_mark(0), build_mark(1, "scream"), mark_without_clip], clips, output_directory) == 2
    )
    recordings = load_manifest_source(output_directory).recordings
    assert [(recording.name, recording.split) for recording in recordings] == [
        ("not_siren/a-0.wav", "train"),
        ("not_scream/a-1.wav", "train"),
    ]
    assert np.allclose(soundfile.read(output_directory / recordings[0].name)[0], generate_noise_burst(10), atol=1e-4)


def test_export_to_spreadsheet_manifest_keeps_its_rows_and_columns(clips, tmp_path):
    manifest_path = tmp_path / "manifest.csv"
    manifest_path.write_bytes('\ufefflabel,file,note\r\nroom,küche.flac,"a, b"\r\n'.encode())
    export_marked_clips([build_mark(0)], clips, tmp_path)
    assert list(csv.reader(manifest_path.read_text("utf-8-sig").splitlines())) == [
        ["label", "file", "note"],
        ["room", "küche.flac", "a, b"],
        ["not_siren", "not_siren/a-0.wav", ""],
    ]


@pytest.mark.parametrize(
    ("content", "expected_line"),
    [
        (b'file;label;note\r\na.wav;room;"x, y"\r\n', b"not_siren/a-0.wav;not_siren;\r\n"),
        (b"Label\tFile\nroom\ta, b.wav\n", b"not_siren\tnot_siren/a-0.wav\n"),
        (b'"FILE","LABEL","Split"\na.wav,room,test', b"\nnot_siren/a-0.wav,not_siren,train\n"),
        (b"File; Label; Note, if any\n", b"not_siren/a-0.wav;not_siren;\n"),
        ("file;label\nküche.wav;room\n".encode("cp1252"), b"not_siren/a-0.wav;not_siren\n"),
    ],
)
def test_export_to_manifest_in_any_dialect_appends_one_row_in_that_dialect(clips, tmp_path, content, expected_line):
    (tmp_path / "manifest.csv").write_bytes(content)
    for _ in range(2):
        export_marked_clips([build_mark(0)], clips, tmp_path)
    assert (tmp_path / "manifest.csv").read_bytes() == content + expected_line


@pytest.mark.parametrize(
    "content",
    [
        b"name,label\na,b\n",
        b"file,File,label\n",
        "file\tlabel\n".encode("utf-16"),
        b"file,label\na,b,c",
        b'file,label\n"a',
    ],
)
def test_export_to_invalid_manifest_fails_without_modifying_it(clips, tmp_path, content):
    (tmp_path / "manifest.csv").write_bytes(content)
    with pytest.raises(MarkError, match="another directory"):
        export_marked_clips([build_mark(0)], clips, tmp_path)
    assert (tmp_path / "manifest.csv").read_bytes() == content
