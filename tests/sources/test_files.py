import os

import av
import numpy as np
import pytest

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.errors import SourceError
from edgeguard.sources.ffmpeg import read_file
from edgeguard.sources.synthetic import synthesize_smoke_alarm
from tests.support.pipeline import detect_labels
from tools.testing.audio import add_track, build_scene, encode_samples, resample_to_frames, write_audio_file

ALARM = build_scene(1, synthesize_smoke_alarm(), 1)


def read_samples(path):
    return np.concatenate([capture.samples for capture in read_file(str(path))])


@pytest.mark.parametrize(
    ("name", "codec", "rate_hz", "channel_count"),
    [
        ("a.wav", "pcm_u8", 11_025, 1),
        ("a.wav", "pcm_s24le", 96_000, 2),
        ("a.wav", "pcm_f32le", 44_100, 8),
        ("a.wav", "pcm_alaw", 8000, 1),
        ("a.wav", "pcm_mulaw", 8000, 1),
        ("a.flac", "flac", 48_000, 2),
        ("a.mp3", "libmp3lame", 22_050, 2),
        ("a.m4a", "aac", 8000, 1),
        ("a.aac", "aac", 48_000, 2),
        ("a.opus", "libopus", 48_000, 1),
    ],
)
def test_smoke_alarm_is_detected_in_common_formats(tmp_path, name, codec, rate_hz, channel_count):
    path = write_audio_file(tmp_path / name, resample_to_frames(ALARM, rate_hz, channel_count), rate_hz, codec)
    assert read_samples(path).shape == (pytest.approx(14 * rate_hz, rel=0.02), channel_count)
    assert detect_labels(read_file(str(path))).count("smoke_alarm") == 1


def test_quiet_32_bit_recording_with_dc_offset_is_detected(tmp_path):
    path = write_audio_file(tmp_path / "i2s.wav", resample_to_frames(ALARM, 48_000) / 32 + 0.05, 48_000, "pcm_s32le")
    assert "smoke_alarm" in detect_labels(read_file(str(path)))


def write_mp4(path, *signals):
    with av.open(str(path), "w") as container:
        video = container.add_stream("mpeg4", 5, width=64, height=48)
        tracks = [add_track(container, samples, SAMPLE_RATE_HZ, "aac") for samples in signals]
        container.mux([*video.encode(av.VideoFrame(64, 48, "yuv420p")), *video.encode(None)])
        for track, samples in zip(tracks, signals, strict=True):
            container.mux(encode_samples(track, samples))
    return path


def test_video_with_two_audio_tracks_is_read_from_the_first(tmp_path):
    path = write_mp4(tmp_path / "a.mp4", ALARM, build_scene(14))
    assert "smoke_alarm" in detect_labels(read_file(str(path)))


def test_video_without_audio_raises_error_with_cause(tmp_path):
    with pytest.raises(SourceError, match="no sound track"):
        read_samples(write_mp4(tmp_path / "a.mp4"))


@pytest.mark.parametrize(("size_bytes", "message"), [(0, "empty"), (20, "cut short"), (78, "no sound|cut short")])
def test_file_truncated_before_its_samples_raises_error_with_cause(tmp_path, size_bytes, message):
    path = write_audio_file(tmp_path / "a.wav", ALARM)
    os.truncate(path, size_bytes)
    with pytest.raises(SourceError, match=message):
        read_samples(path)


def test_file_truncated_inside_a_sample_gives_the_whole_samples(tmp_path):
    path = write_audio_file(tmp_path / "a.wav", ALARM)
    os.truncate(path, path.stat().st_size - 2 * SAMPLE_RATE_HZ - 1)
    assert len(read_samples(path)) == len(ALARM) - SAMPLE_RATE_HZ - 1


def test_corrupt_packets_are_skipped_and_later_audio_is_read(tmp_path):
    path = write_audio_file(tmp_path / "a.mp3", build_scene(4, ALARM), codec="libmp3lame")
    content = path.read_bytes()
    path.write_bytes(content[:3000] + np.random.default_rng(0).bytes(2000) + content[5000:])
    assert "smoke_alarm" in detect_labels(read_file(str(path)))


def test_non_utf8_tags_are_ignored(tmp_path):
    path = write_audio_file(tmp_path / "a.wav", ALARM)
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Küch".encode("latin-1")))
    assert len(read_samples(path)) == len(ALARM)


@pytest.mark.parametrize("name", ["concat:a.wav", "12:30 %d #1?.wav", os.fsdecode(b"k\xfcche.wav")], ids=ascii)
def test_file_name_is_not_parsed_as_url_or_pattern(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_audio_file(tmp_path / "plain.wav", ALARM).rename(name)
    assert len(read_samples(name)) == len(ALARM)
