import itertools
import os
import sys
import time
from contextlib import closing
from fractions import Fraction
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from PIL import Image

from edgeguard.config.camera import Camera, CameraSettings
from edgeguard.errors import SourceError
from edgeguard.sources import rtsp
from edgeguard.sources.video import MAX_LAG_SECONDS, LagLimiter, open_camera, read_video
from tests.support.cameras import ScriptedRtspServer
from tests.support.picamera import FULL_CROP, FakePicamera2
from tools.testing.audio import generate_noise_burst, write_audio_file
from tools.testing.video import serve_rtsp, write_video

RED_CORNER = np.zeros((48, 64, 3), np.uint8)
RED_CORNER[:16, :16, 2] = 255


def read_first_frames(kind, address, count=1):
    with closing(open_camera(Camera(kind, str(address), "camera"), time.monotonic)) as frames:
        return list(itertools.islice(frames, count))


def has_red_corner(frame):
    image = frame.get_image(640)
    return (
        (frame.width, frame.height) == image.shape[1::-1] == (64, 48)
        and image[4, 4].argmax() == 2
        and image[4, 4, 2] > 200
    )


def test_frames_have_timestamps_and_can_be_downscaled(tmp_path):
    frames = list(read_video(str(write_video(tmp_path / "a: b.mp4", [RED_CORNER] * 5, rate=10))))
    assert [frame.seconds for frame in frames] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])
    assert has_red_corner(frames[0]) and frames[0].get_image(32).shape == (24, 32, 3)


def test_concatenated_recordings_have_increasing_timestamps(tmp_path):
    part = write_video(tmp_path / "part.ts", [RED_CORNER] * 10, rate=10).read_bytes()
    (tmp_path / "joined.ts").write_bytes(part * 2)
    assert [frame.seconds for frame in read_video(str(tmp_path / "joined.ts"))] == pytest.approx(np.arange(20) / 10)


def test_rotated_video_and_photo_are_made_upright(tmp_path):
    rotated = np.ascontiguousarray(np.rot90(RED_CORNER))
    exif = Image.Exif()
    exif[0x112] = 6
    Image.fromarray(rotated[..., ::-1]).save(tmp_path / "100%d.jpg", exif=exif)
    for path in (write_video(tmp_path / "phone.mp4", [rotated] * 2, rotation=-90), tmp_path / "100%d.jpg"):
        assert has_red_corner(next(read_video(str(path))))


@pytest.mark.parametrize(("name", "mode"), [("a.png", "RGBA"), ("a.png", "P"), ("a.webp", "RGB"), ("a.JPG", "CMYK")])
def test_common_image_formats_are_decoded(tmp_path, name, mode):
    Image.fromarray(RED_CORNER[..., ::-1]).convert(mode).save(tmp_path / name)
    [frame] = read_video(str(tmp_path / name))
    assert has_red_corner(frame)


def test_file_without_video_raises_error_with_cause(tmp_path):
    with pytest.raises(SourceError, match="no video track"):
        read_first_frames("file", write_audio_file(tmp_path / "a.wav", generate_noise_burst()))


def test_stream_gives_frames_until_it_closes(tmp_path):
    with serve_rtsp(write_video(tmp_path / "a.mp4", [RED_CORNER] * 20, sound=generate_noise_burst(0.8))) as url:
        assert all(map(has_red_corner, read_first_frames("stream", url, 10)))
        with pytest.raises(SourceError):
            read_first_frames("stream", url, 100)


def test_audio_that_continues_without_video_is_a_stall(exit_stack, monkeypatch):
    monkeypatch.setattr(rtsp, "STALL_TIMEOUT_SECONDS", 0.5)
    camera = exit_stack.enter_context(closing(ScriptedRtspServer([["video", "audio"] * 30 + ["audio"] * 1000])))
    with pytest.raises(SourceError, match="sound but no picture"):
        read_first_frames("stream", camera.url, 1000)


def test_missing_usb_camera_raises_error_with_cause(tmp_path):
    with pytest.raises(SourceError, match="no such file"):
        read_first_frames("device", tmp_path / "video0")


def simulate_lags(decode_seconds, key_frame_interval, clock_rate=1.0):
    """Return how late each packet is decoded, in one minute of a stream with 10 packets per second."""
    now, lags = 0.0, []

    def generate_packets():
        nonlocal now
        for index in range(600):
            now = max(now, index / 10) + 0.001
            dts, is_keyframe = round(index * 100 * clock_rate), index % key_frame_interval == 0
            yield SimpleNamespace(index=index, dts=dts, time_base=Fraction(1, 1000), is_keyframe=is_keyframe)

    limiter = LagLimiter(lambda: now)
    for packet in limiter.drop_late_packets(generate_packets()):
        lags.append(now - packet.index / 10)
        now += decode_seconds
    return lags


@pytest.mark.parametrize("key_frame_interval", [1, 20])
def test_slow_decoder_drops_packets_instead_of_falling_behind(key_frame_interval):
    lags = simulate_lags(0.25, key_frame_interval)
    assert max(lags) < MAX_LAG_SECONDS + 0.2 and len(lags) > 150


def test_camera_clock_drift_is_not_taken_for_a_backlog():
    assert len(simulate_lags(0.01, 20, clock_rate=0.999)) == 600
    assert len(simulate_lags(0.01, 20, clock_rate=0.9)) > 450


@pytest.fixture
def picamera(monkeypatch):
    class Picamera2(FakePicamera2):
        image = RED_CORNER

    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=Picamera2))
    return Picamera2


def test_picamera_gives_bgr_and_is_released(picamera):
    for _ in range(2):
        assert has_red_corner(read_first_frames("picamera2", 0)[0])


@pytest.mark.parametrize(
    ("settings", "expected_size"),
    [
        ({}, (2304, 1296)),
        ({"size": 1920}, (4608, 2592)),
        ({"size": 1920, "looks_per_second": 30}, (2304, 1296)),
    ],
)
def test_picamera_uses_the_smallest_sufficient_mode_with_the_full_view(picamera, settings, expected_size):
    camera = Camera("picamera2", "0", "camera", msgspec.convert(settings, CameraSettings))
    with closing(open_camera(camera, time.monotonic)) as frames:
        next(frames)
    assert (picamera.selected_mode["size"], picamera.selected_mode["crop_limits"]) == (expected_size, FULL_CROP)


def test_picamera_without_raw_modes_gives_frames(picamera):
    picamera.sensor_modes = [{"format": "MJPEG"}]
    assert has_red_corner(read_first_frames("picamera2", 0)[0])


@pytest.mark.parametrize(
    ("fault", "message"),
    [("absent", "rpicam-hello"), ("busy", "other programs"), ("no dma heap", "group video"), ("loose cable", "cable")],
)
def test_picamera_fault_names_its_cause_and_leaks_nothing(picamera, fault, message):
    picamera.fault = fault
    descriptor_count = len(os.listdir("/proc/self/fd"))
    for _ in range(50):
        with pytest.raises(SourceError, match=message):
            read_first_frames("picamera2", 0)
    assert not picamera.is_acquired
    # Threads of other tests may open a few meanwhile.
    assert len(os.listdir("/proc/self/fd")) < descriptor_count + 10


@pytest.mark.parametrize(("error", "message"), [("ValueError", "another numpy"), ("ImportError", "apt install")])
def test_failed_picamera2_import_names_its_cause(tmp_path, monkeypatch, error, message):
    (tmp_path / "picamera2.py").write_text(f"raise {error}")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SourceError, match=message):
        read_first_frames("picamera2", 0)
