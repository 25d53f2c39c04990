import csv
import json
import os
import subprocess
import sys

import av
import cv2
import numpy as np
import pytest

from edgeguard.sources.synthetic import synthesize_smoke_alarm
from tests.support.pipeline import run_edgeguard
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst, write_audio_file
from tools.testing.video import generate_swaying_images, render_crowd, write_video

BLANK_IMAGE = np.full((47, 63, 3), 120, np.uint8)
FRAME_RATE = 5


def run_scan(*arguments):
    result = run_edgeguard("scan", "--json", *arguments)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def write_crowd_video(file, faces, seconds=6, sound=None):
    return write_video(file, generate_swaying_images(render_crowd(faces), seconds, FRAME_RATE), FRAME_RATE, sound)


def test_scan_of_paper_scenes_with_real_faces_raises_expected_alerts(select_real_faces, tmp_path, write_config):
    # This noise scores 0.47 as `loud_noise`, which is under its threshold.
    noise = np.random.default_rng(0).normal(0, 10 ** (-41.2 / 20), 6 * 16_000).astype(np.float32)
    config = write_config(ONLY_LOUD_NOISE.replace("on,", "{level_dbfs: -40},") + "camera: {max_faces: 20}")
    happy, sad, fearful = select_real_faces("happy", 24), select_real_faces("sad", 3), select_real_faces("fear", 3)
    scenes = {
        write_crowd_video(tmp_path / "a.mp4", sad[:1], sound=noise): ["fused_alert"],
        write_crowd_video(tmp_path / "the face alone.mp4", sad[:1], sound=build_scene(6, 0.01) / 3): [],
        write_crowd_video(tmp_path / "the sound alone.mp4", [], sound=noise): [],
        write_crowd_video(tmp_path / "b.mp4", happy, sound=build_scene(6) / 3): ["overcrowding"],
        write_crowd_video(tmp_path / "c.mp4", [*sad, *happy[:3], *fearful, *happy[3:]]): [
            "overcrowding",
            "emotion_cluster",
        ],
    }
    alerts = run_scan("-c", config, *scenes)
    assert {file: [alert["label"] for alert in alerts if alert["source"] == str(file)] for file in scenes} == scenes
    assert alerts[0]["scores"]["sound"] == pytest.approx(0.47, abs=0.025)


def test_audio_is_fused_only_with_simultaneous_faces(select_real_faces, tmp_path, write_config):
    images = [render_crowd([])] * 8 * FRAME_RATE + [render_crowd(select_real_faces("sad", 1))] * 6 * FRAME_RATE
    early = write_video(tmp_path / "early.mp4", images, FRAME_RATE, build_scene(1, generate_noise_burst(), 12))
    simultaneous = write_video(tmp_path / "with it.mp4", images, FRAME_RATE, build_scene(12, generate_noise_burst(), 1))
    alerts = run_scan("-c", write_config(ONLY_LOUD_NOISE), early, simultaneous)
    [fused] = [alert for alert in alerts if alert["label"] == "fused_alert"]
    assert fused["source"] == str(simultaneous) and 12 < fused["offset"] < 12.8 and len(alerts) == 3


def test_summary_lists_faces_of_image_and_counts_faces_of_video(select_real_faces, tmp_path):
    faces = select_real_faces("happy", 3)
    cv2.imwrite(str(tmp_path / "three.png"), render_crowd(faces))
    cv2.imwrite(str(tmp_path / "small.jpg"), cv2.resize(render_crowd(faces), None, fx=0.4, fy=0.4))
    three, small, video = run_scan(
        "--summary", tmp_path / "three.png", tmp_path / "small.jpg", write_crowd_video(tmp_path / "a.mp4", faces, 1)
    )
    assert [face["expression"] for face in three["faces"] + small["faces"]] == ["happy"] * 3 + ["unknown"] * 3
    centers = sorted(
        (x + width / 2, y + height / 2) for x, y, width, height in (face["box"] for face in three["faces"])
    )
    np.testing.assert_allclose(centers, [(90, 56), (182, 56), (274, 56)], atol=10)
    assert video["most_faces"] == 3 and "faces" not in video and not any(video["scores"].values())


def test_scan_of_real_calm_crowds_raises_no_alert(shared_directory, yunet_file):
    assert run_scan(*(shared_directory / "videos" / f"{name}.mp4" for name in ("walking", "hikers", "crowd"))) == []


def test_annotate_keeps_every_frame_and_draws_banner_for_audio_alert(mock_models, tmp_path, write_config):
    video = write_video(
        tmp_path / "in.mp4", [BLANK_IMAGE[:46, :62]] * 15, FRAME_RATE, build_scene(2, generate_noise_burst(), 0.4)
    )
    run_scan(
        "-c", write_config(ONLY_LOUD_NOISE), video, "--annotate", tmp_path / "out.mp4", "--plot", tmp_path / "a.png"
    )
    with av.open(tmp_path / "out.mp4") as container:
        frames = [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]
    assert [seconds for seconds, _ in frames] == pytest.approx(np.arange(15) / FRAME_RATE)
    red_excess = [int(image[6, 20, 0]) - int(image[6, 20, 2]) for _, image in frames]
    assert red_excess[0] < 10 and red_excess[-1] > 80


def test_annotate_of_image_writes_image(mock_models, tmp_path):
    cv2.imwrite(str(tmp_path / "in.png"), BLANK_IMAGE)
    run_scan(tmp_path / "in.png", "--annotate", tmp_path / "out.jpg")
    assert cv2.imread(str(tmp_path / "out.jpg")).shape[0] > len(BLANK_IMAGE)


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("in.mp4", "in.mp4", "would overwrite"),
        ("in.mp4", "old.png", "an .mp4 path"),
        ("in.mp4", "out.gif", "writes .mp4"),
        ("in.mp4", "absent/out.mp4", "cannot write"),
        ("old.png", "in.mp4", "old.png: "),
    ],
)
def test_annotate_with_invalid_path_fails_and_changes_no_file(mock_models, tmp_path, source, output, expected):
    write_video(tmp_path / "in.mp4", [BLANK_IMAGE[:46, :62]] * 3)
    (tmp_path / "old.png").write_text("no image")
    before = {file: file.read_bytes() for file in tmp_path.glob("*.*")}
    result = run_edgeguard("scan", tmp_path / source, "--annotate", tmp_path / output)
    assert result.returncode == 1 and expected in result.stderr
    assert {file: file.read_bytes() for file in tmp_path.glob("*.*")} == before


@pytest.mark.parametrize("missing", ["the model", "the extra"])
def test_scan_without_camera_dependency_still_scans_audio(missing_yunet, tmp_path, missing):
    if missing == "the extra":
        (tmp_path / "cv2.py").write_text("raise ImportError('no cv2')")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    loud = write_video(
        tmp_path / "loud.mp4", [BLANK_IMAGE[:46, :62]] * 3, sound=build_scene(1, synthesize_smoke_alarm(cycles=4))
    )
    result = run_edgeguard("scan", loud, env=environment)
    cause = "[camera]" if missing == "the extra" else "yunet.onnx"
    assert result.returncode == 0 and "SMOKE ALARM" in result.stdout and cause in result.stderr
    result = run_edgeguard("scan", write_video(tmp_path / "mute.mp4", [BLANK_IMAGE[:46, :62]] * 3), env=environment)
    assert result.returncode == 1 and cause in result.stderr and not result.stdout


def test_scan_of_audio_file_imports_no_camera_library(tmp_path):
    program = "import sys; from edgeguard.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    module_names = subprocess.check_output(
        [sys.executable, "-c", program, "scan", write_audio_file(tmp_path / "a.wav", generate_noise_burst())]
    )
    assert b"edgeguard.detection.pipeline" in module_names and not {b"cv2", b"onnxruntime"} & set(module_names.split())


def test_csv_of_video_has_start_and_end_of_its_sound(mock_models, tmp_path, write_config):
    file = write_video(
        tmp_path / "a.mp4", [BLANK_IMAGE[:46, :62]] * 20, FRAME_RATE, build_scene(2, generate_noise_burst(1), 1)
    )
    [row] = csv.DictReader(
        run_edgeguard("scan", "--csv", "-c", write_config(ONLY_LOUD_NOISE), file).stdout.splitlines()
    )
    assert [float(row["start"]), float(row["end"])] == pytest.approx([2, 3], abs=0.15)
