"""The schema of the `camera` sections."""

from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from msgspec import field

from edgeguard.config.keys import Section, describe_key

MAX_CAMERAS = 16
MAX_FACES = 500

# The microphone section has these two keys too.
StreamCaFile: TypeAlias = Annotated[
    Path,
    describe_key(
        "For an `rtsps://` stream: a PEM file of the certificate authorities to trust. The host name is verified.",
        default_text="the system's CAs",
    ),
]
StreamCertificateFile: TypeAlias = Annotated[
    Path,
    describe_key(
        "For an `rtsps://` stream with a self-signed certificate: that certificate, in PEM. It is pinned, so no other "
        "is accepted. Use instead of `ca_file`."
    ),
]


class CameraSettings(Section, frozen=True):
    """The general settings of every [camera](../guides/camera.md), and of `scan`. A place's `camera` overrides them.

    A smoothing time is a time constant: 63% of a step change has passed by then.
    """

    size: Annotated[
        int,
        describe_key(
            "The longer side of the image for face detection, in pixels. A smaller image is enlarged, by 2 at most. "
            "Doubling it finds faces half as large, for four times the CPU time.",
            ge=160,
            le=1920,
        ),
    ] = 640
    detection_fps: Annotated[float, describe_key("Frames analyzed per second.", ge=1, le=30)] = field(
        default=5.0, name="looks_per_second"
    )
    face_confidence: Annotated[
        float,
        describe_key("The minimum YuNet score of a new face. A tracked face needs 0.7 times this.", ge=0.3, le=0.99),
    ] = 0.7
    track_timeout_seconds: Annotated[float, describe_key("How long a hidden face keeps its track.", ge=0, le=30)] = (
        field(default=1.5, name="lost_seconds")
    )

    expressions: Annotated[bool, describe_key("Whether facial expressions are classified.")] = True
    expressions_per_second: Annotated[
        float, describe_key("Classifications per second of each face.", ge=0.5, le=30)
    ] = 2.0
    min_face_height: Annotated[
        int,
        describe_key(
            "The minimum height of a classified face, in pixels of an image up to twice `size`.", ge=12, le=500
        ),
    ] = field(default=40, name="smallest_face")
    affect_seconds: Annotated[float, describe_key("The smoothing time of each track's affect.", ge=0, le=60)] = 1.0

    max_faces: (
        Annotated[
            int,
            describe_key(
                "More faces than this raise `overcrowding`.", ge=1, le=MAX_FACES - 1, accepts_off=True, example=20
            ),
        ]
        | None
    ) = None
    cluster_faces: Annotated[
        int, describe_key("The minimum number of faces in a cluster (DBSCAN's minimum points).", ge=2, le=MAX_FACES)
    ] = 3
    cluster_radius: Annotated[float, describe_key("DBSCAN's radius, in face heights.", ge=1, le=20)] = 2.5
    cluster_affect: Annotated[float, describe_key("The minimum affect of a face in a cluster.", ge=0.5, le=1)] = 0.6
    min_cluster_fraction: Annotated[
        float,
        describe_key("The minimum fraction of the classified faces in a cluster: 4 of 30 by default.", ge=0, le=1),
    ] = field(default=0.12, name="cluster_share")

    smoothing_seconds: Annotated[
        float, describe_key("The smoothing time of the face count, the cluster size and the visual score.", ge=0, le=60)
    ] = 0.5
    sound_seconds: Annotated[float, describe_key("The smoothing time of a falling audio score.", ge=0, le=60)] = 2.0
    sound_weight: Annotated[
        float, describe_key("The weight of audio in the fused score. Video has the remainder.", ge=0.05, le=0.95)
    ] = 0.5
    min_modality_score: Annotated[
        float,
        describe_key(
            "The minimum score of both audio and video for a `fused_alert`, and the minimum image quality for an "
            "`emotion_cluster`.",
            ge=0.05,
            le=1,
        ),
    ] = field(default=0.3, name="least_evidence")
    fused_on: Annotated[float, describe_key("The fused score that starts a `fused_alert`.", ge=0.1, le=0.99)] = 0.7
    fused_off: Annotated[
        float,
        describe_key(
            "The fused score below which it ends. Must be less than `fused_on`.",
            ge=0.05,
            le=0.99,
            default_text="0.6, scaled with `fused_on`",
        ),
    ] = 0.6

    dark_level: Annotated[
        float,
        describe_key(
            "Brightness, out of 255. An image is dark if its brightest 5% and its faces are below this, and has full "
            "quality from three times this. 0 disables the check.",
            ge=0,
            le=80,
        ),
    ] = 20.0
    noisy_dbfs: Annotated[
        float,
        describe_key(
            "The background level at which audio starts to lose weight. It has none 20 dB higher.", ge=-70, le=0
        ),
    ] = -35.0
    frozen_seconds: Annotated[
        float,
        describe_key("How long frames may be identical before the camera is reported as frozen.", ge=2, le=86_400),
    ] = 30.0


class Camera(Section, frozen=True):
    """A source, or a section with these keys and any of the [general camera settings](#camera), which it overrides.

    | Source | Written as |
    |---|---|
    | A Raspberry Pi camera module | `picamera2`, or `picamera2:1` for the second |
    | A USB camera | `/dev/video0`, or a name under `/dev/v4l/by-id/`, which survives a reboot |
    | A stream or a file | As for a microphone |
    """

    kind: Literal["picamera2", "device", "stream", "file"]
    # The picamera2 index, a path or a URL.
    address: Annotated[str, describe_key("One of the sources above, or `off`.", secret=True)] = field(name="source")
    # The name in logs and alerts. Unlike `address`, it contains no password.
    display_name: str
    settings: CameraSettings = CameraSettings()
    ca_file: StreamCaFile | None = None
    certificate_file: StreamCertificateFile | None = None
