import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.errors import ConfigError, EdgeguardError
from edgeguard.evaluation.annotations import text_file
from edgeguard.evaluation.annotations.loader import load_annotations
from edgeguard.evaluation.class_names import build_class_matcher, parse_mappings
from edgeguard.evaluation.dataset import load_dataset
from edgeguard.evaluation.ground_truth import GroundTruth
from edgeguard.labels import load_household_labels, load_registry

REGISTRY = load_registry()
STRONG_HEADER = "filename\tonset\toffset\tevent_label\n"


def create_dataset(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_dataset(root)


def read_annotations(root, files):
    annotations = load_annotations(create_dataset(root, files))
    return {recording.name: items for recording, items in annotations.by_recording.items()}


def build_ground_truth(root, files, mapping=None):
    dataset = create_dataset(root, files)
    return GroundTruth(dataset, load_annotations(dataset), REGISTRY, mapping or {})


def get_labels(ground_truth):
    return {recording.name: truth.labels for recording, truth in ground_truth.by_recording.items()}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("meta/esc50.csv", "filename,fold,target,category,esc10\na.wav,1,0,dog,True\n", [("dog", None, None)]),
        ("us8k.csv", "slice_file_name,fsID,start,end,classID,class\na.wav,1,58.5,62.5,3,dog\n", [("dog", None, None)]),
        ("weak.tsv", "filename\tevent_labels\na.wav\tDog,Cat\n", [("Dog", None, None), ("Cat", None, None)]),
        ("strong.tsv", f"{STRONG_HEADER}a.wav\t0.5\t2\tDog\na.wav\t3\t4\tCat\n", [("Dog", 0.5, 2), ("Cat", 3, 4)]),
        ("no_event.tsv", f"{STRONG_HEADER}a.wav\t\t\t\n", []),
        ("meta.txt", "audio/street/a.wav\tstreet\t0.5\t2\tcar\tm\n", [("car", 0.5, 2)]),
        ("audio/a.txt", '1.5\t1.5\t"x, y\n\\\t-1.0\t6334.5\n2,5\t3,5\n', [("x, y", 1.5, 1.5), ("", 2.5, 3.5)]),
        ("audio/a.wav.txt", "", []),
        ("audio/Label Track.txt", "1\t2\tdog\r3\t4\tdog\r", [("dog", 1, 2), ("dog", 3, 4)]),
        ("annotations/a_labels.txt", "1\t2\tdog\n".encode("utf-16"), [("dog", 1, 2)]),
        ("own.csv", "\ufeffTitle\n\nFile;Start (s);End (s);Label\r\nx\\A;0,5;2;dog\r\n;;;\r\n", [("dog", 0.5, 2)]),
    ],
)
def test_annotation_format_is_recognized_by_content(tmp_path, name, content, expected):
    assert read_annotations(tmp_path, {"audio/a.flac": "", name: content}) == {"audio/a.flac": expected}


@pytest.mark.parametrize(
    "content",
    [
        "She had 1, 2, or 3 dogs.",
        "0.1,0.2,0.3\n",
        "filename\na.wav\n",
        "filename,fold,target,esc10\na.wav,1,14,False\n",
        "source,label,start,end,peak_score\n",
        b"\xff\0\1",
    ],
)
def test_other_text_file_is_not_annotation_file(tmp_path, content):
    assert read_annotations(tmp_path, {"a.wav": "", "a.csv": content}) == {}


@settings(max_examples=30)
@given(
    events=st.lists(
        st.tuples(
            st.text("ab,;\"' é", min_size=1).map(lambda text: f"x{text}x"), st.floats(0, 9e3), st.floats(9e3, 1e4)
        ),
        min_size=1,
        unique=True,
    ),
    delimiter=st.sampled_from(",;\t"),
    columns=st.permutations(["filename", "onset", "offset", "event_label"]),
)
def test_table_in_any_dialect_and_column_order_is_read_exactly(tmp_path, events, delimiter, columns):
    events = list(dict.fromkeys((name, round(onset, 6), offset) for name, onset, offset in events))
    writer = csv.DictWriter(buffer := io.StringIO(), columns, delimiter=delimiter)
    writer.writeheader()
    writer.writerows({"filename": "a.wav", "event_label": name, "onset": a, "offset": b} for name, a, b in events)
    assert read_annotations(tmp_path, {"a.wav": "", "t.csv": buffer.getvalue()}) == {"a.wav": events}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f"{STRONG_HEADER}a.wav\t0:05\t9\tDog\n", "line 2: the time '0:05'"),
        (f"{STRONG_HEADER}a.wav\tnan\t9\tDog\n", "line 2: the time 'nan'"),
        (f"{STRONG_HEADER}\na.wav\t5\t4\tDog\n", "line 3: the offset, 4, must not"),
        (f"{STRONG_HEADER}\t1\t2\tDog\n", "line 2: the file name is empty"),
        ("filename,event_labels\na.wav,Dog,Cat\n", "line 2: it has 3 cells"),
        ('filename,label\na.wav,"Dog\nb.wav,Cat\n', "not valid CSV"),
        ("filename,start,duration,label\n", "line 1: the header must have both"),
        ("1.0\tx\tdog\n2\t3\tdog\n", "line 1: the time 'x'"),
    ],
)
def test_invalid_row_is_refused_with_its_line(tmp_path, content, expected):
    with pytest.raises(EdgeguardError, match=f"^a.txt, .*{expected}"):
        read_annotations(tmp_path, {"a.wav": "", "a.txt": content})


def test_annotation_file_over_size_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text_file, "MAX_FILE_MEGABYTES", 0)
    with pytest.raises(EdgeguardError, match="larger than 0 MB"):
        read_annotations(tmp_path, {"a.wav": "", "a.txt": "1\t2\tdog"})


def test_recordings_of_one_name_get_their_nearest_annotation_file(tmp_path):
    files = dict.fromkeys(("audio/train/1.wav", "audio/eval/1.wav", "x/1.wav", "x/y/1.wav"), "")
    files |= {f"meta/{name}.tsv": f"filename\tlabel\n1.wav\t{name}" for name in ("train", "eval")}
    files |= {"x/1.txt": "0\t1\tx", "x/y/1.txt": "0\t1\ty"}
    assert {name: items[0].class_name for name, items in read_annotations(tmp_path, files).items()} == {
        "audio/train/1.wav": "train", "audio/eval/1.wav": "eval", "x/1.wav": "x", "x/y/1.wav": "y"
    }  # fmt: skip


def test_ambiguous_recording_name_is_refused(tmp_path):
    with pytest.raises(EdgeguardError, match=r"t\.csv may refer to a/1\.wav or to b/1\.wav"):
        read_annotations(tmp_path, {"a/1.wav": "", "b/1.wav": "", "t.csv": "file,label\n1.wav,dog"})


def test_repeated_annotation_counts_once(tmp_path):
    strong = f"{STRONG_HEADER}a.wav\t1\t2\tDog\n"
    files = {"a.wav": "", "all.tsv": strong, "fold.tsv": strong, "weak.tsv": "filename\tevent_labels\na.wav\tDog"}
    assert read_annotations(tmp_path, files) == {"a.wav": [("Dog", 1, 2)]}


def test_unlisted_recording_is_skipped_and_missing_one_is_noted(tmp_path):
    files = {"audio/a.wav": "", "audio/b.wav": "", "unlabeled/c.wav": "", "t.csv": "file,label\na,dog\nd,dog"}
    ground_truth = build_ground_truth(tmp_path, files)
    assert get_labels(ground_truth) == {"audio/a.wav": ("dog_bark",)}
    assert "Skipped 2 files with no annotation: audio/b.wav, unlabeled/c.wav." in ground_truth.notes
    assert "t.csv lists 1 missing recording: d." in load_annotations(load_dataset(tmp_path)).notes


def test_directory_layout_keeps_its_labels_beside_annotation_files(tmp_path):
    files = dict.fromkeys(("siren/a.wav", "siren/b.wav", "siren/c.wav", "siren/d.wav", "kitchen/e.wav"), "")
    files |= {"t.csv": "file,label\na.wav,7\nb.wav,dog", "siren/c.txt": "1\t2\t"}
    assert list(get_labels(build_ground_truth(tmp_path, files)).values()) == [
        (), ("siren",), ("dog_bark",), ("siren",), ("siren",)
    ]  # fmt: skip


@pytest.mark.parametrize(
    "files",
    [
        {"woof/a.wav": "", "everyday/b.wav": ""},
        {"audio/a.wav": "", "t.csv": "file,label\na.wav,woof"},
        {"woof/a.wav": "", "t.csv": "clip,kind\na.wav,dog"},
    ],
)
def test_dataset_with_no_recognized_label_is_refused_until_mapped(tmp_path, files):
    with pytest.raises(EdgeguardError, match=r"no accuracy.*woof.*--map"):
        build_ground_truth(tmp_path, files)
    assert ("dog_bark",) in get_labels(build_ground_truth(tmp_path, files, {"Woof": "dog_bark"})).values()
    assert set(get_labels(build_ground_truth(tmp_path, files, {"woof": "everyday"})).values()) == {()}


def test_mapping_overrides_known_names_and_tells_digits_apart(tmp_path):
    files = dict.fromkeys(("0/a.wav", "1/b.wav", "dog/c.wav", "siren/d.wav"), "")
    ground_truth = build_ground_truth(tmp_path, files, {"0": "siren", "dog": "everyday", "siren": "skip", "x": "siren"})
    assert get_labels(ground_truth) == {"0/a.wav": ("siren",), "1/b.wav": (), "dog/c.wav": ()}
    assert "Mapped, but not in the dataset: x." in ground_truth.notes


@pytest.mark.parametrize(
    ("name", "label"),
    [
        *{"dog": "dog_bark", "sneezing": "sneeze", "gun_shot": "gunshot", "clock_alarm": "alarm_clock"}.items(),
        *{"babycry": "baby_crying", "Smoke detector, smoke alarm": "smoke_alarm", "Cat": "cat_meow"}.items(),
        *dict.fromkeys(("car_alarm", "rain", "Alarm_bell_ringing", "crow", "2026", "台所")).items(),
    ],
)
def test_well_known_class_name_is_mapped(name, label):
    assert build_class_matcher(REGISTRY, {}).find_label([name]) == label


def test_every_well_known_name_maps_to_existing_label():
    matcher = build_class_matcher(REGISTRY, {})
    assert set(matcher._labels_by_name.values()) == {*REGISTRY.audio_labels, *load_household_labels(), "everyday"}


def test_mappings_come_from_pairs_and_files(tmp_path):
    (file := tmp_path / "map.csv").write_text('Label;Class;Note\r\nFire Alarm;"a; b"\r\nskip;c;unclear\r\n')
    expected = {"x=y": "rain", "a; b": "smoke_alarm", "c": "skip"}
    assert parse_mappings(["x=y=rain", str(file)], REGISTRY) == expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["a=dog_barc"], "Did you mean dog_bark"),
        (["a=overcrowding"], "camera"),
        (["a=siren", "a=scream"], "both"),
        (["absent.csv"], "neither"),
    ],
)
def test_invalid_mapping_is_refused(arguments, expected):
    with pytest.raises(ConfigError, match=expected):
        parse_mappings(arguments, REGISTRY)
