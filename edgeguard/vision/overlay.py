"""Draws the camera's results on an image: faces, track IDs, expressions, clusters, scores and alerts."""

from typing import TypeAlias

import cv2
import numpy as np

from edgeguard.labels import LabelRegistry
from edgeguard.video_types import BgrImage, CameraScores, Face, SceneScores

MAX_IMAGE_SIDE = 1280

_Color: TypeAlias = tuple[int, int, int]
_NON_NEGATIVE_COLOR, _NEGATIVE_COLOR, _UNKNOWN_COLOR = (120, 220, 90), (70, 70, 255), (220, 220, 220)
_ACCENT_COLOR, _ALERT_COLOR, _WARNING_COLOR = (0, 165, 255), (40, 40, 200), (0, 110, 170)
_TEXT_COLOR, _PANEL_COLOR, _BAR_BACKGROUND_COLOR = (255, 255, 255), (30, 30, 30), (80, 80, 80)

_MIN_IMAGE_WIDTH = 480
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_LINE_HEIGHT_PIXELS = 22
_JPEG_QUALITY = 75


def draw_overlay(
    image: BgrImage, camera_scores: CameraScores, frame_seconds: float, registry: LabelRegistry
) -> BgrImage:
    """Return an annotated copy of `image`, with a score panel below it.

    Each box is extrapolated by its face's velocity from the analyzed frame's timestamp to `frame_seconds`.
    """
    if image.shape[1] < _MIN_IMAGE_WIDTH:
        size = (_MIN_IMAGE_WIDTH, min(MAX_IMAGE_SIDE, round(image.shape[0] * _MIN_IMAGE_WIDTH / image.shape[1])))
        image = np.asarray(cv2.resize(image, size), np.uint8)
    height, width = image.shape[:2]
    scale = max(1.0, width / 800)
    total_height = height + round(1.3 * _LINE_HEIGHT_PIXELS * scale)
    # Video codecs require even dimensions.
    canvas = np.full((total_height + total_height % 2, width + width % 2, 3), _PANEL_COLOR, np.uint8)
    image_region = canvas[:height]
    image_region[:, :width] = image
    analysis = camera_scores.analysis
    boxes = {
        face.track_id: _extrapolate_box(face, frame_seconds - analysis.seconds, width, height)
        for face in analysis.faces
    }
    for cluster in analysis.clusters:
        _draw_cluster(image_region, [boxes[track_id] for track_id in cluster], scale)
    for face in analysis.faces:
        _draw_face(image_region, face, boxes[face.track_id], scale)
    banners = [(registry.get_title(label).upper(), _ALERT_COLOR) for label in camera_scores.alerts]
    if camera_scores.error:
        banners.append((f"Cannot see: {camera_scores.error}", _WARNING_COLOR))
    _draw_banners(image_region, banners, scale)
    _draw_scores(canvas[height:], camera_scores.scores, scale)
    return canvas


def encode_jpeg(image: BgrImage) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def _extrapolate_box(face: Face, elapsed_seconds: float, image_width: int, image_height: int) -> list[int]:
    """Return the box of `face` after `elapsed_seconds`, in pixels."""
    box = np.add(face.box, (*np.multiply(face.velocity, elapsed_seconds), 0, 0))
    return [round(value) for value in box * (image_width, image_height, image_width, image_height)]


def _draw_face(image: BgrImage, face: Face, box: list[int], scale: float) -> None:
    color = _UNKNOWN_COLOR if face.expression is None else _NEGATIVE_COLOR if face.is_negative else _NON_NEGATIVE_COLOR
    x, y, width, height = box
    cv2.rectangle(image, box, color, round(scale) * (2 if height > 60 else 1))
    font_scale = scale * (0.45 if height > 60 else 0.33)
    # Use the longest text that fits: in a crowd, text much wider than its box would cover the neighboring faces.
    max_text_width = max(1.7 * width, 0 if face.expression else 12)
    for text in (f"{face.track_id} {face.expression or 'unknown'}", face.expression, str(face.track_id)):
        if text and (text_size := _measure_text(text, font_scale))[0] <= max_text_width:
            position = min(max(0, x), image.shape[1] - text_size[0]), max(0, y - text_size[1])
            _draw_text(image, text, position, font_scale, _PANEL_COLOR, color)
            break


def _draw_cluster(image: BgrImage, boxes: list[list[int]], scale: float) -> None:
    corners = [
        (x + x_fraction * width, y + y_fraction * height)
        for x, y, width, height in boxes
        for x_fraction in (-0.2, 1.2)
        for y_fraction in (-0.2, 1.15)
    ]
    hull = cv2.convexHull(np.rint(corners).astype(np.int32))
    filled_image = cv2.fillConvexPoly(image.copy(), hull, _ACCENT_COLOR)
    image[:] = cv2.addWeighted(filled_image, 0.2, image, 0.8, 0)
    cv2.polylines(image, [hull], True, _ACCENT_COLOR, round(2 * scale), cv2.LINE_AA)


def _draw_banners(image: BgrImage, banners: list[tuple[str, _Color]], scale: float) -> None:
    font_scale, margin = 0.55 * scale, round(4 * scale)
    left = top = margin
    for text, color in banners:
        width, height = _measure_text(text, font_scale, padding=margin)
        if left > margin and left + width > image.shape[1]:
            left, top = margin, top + height + margin
        _draw_text(image, text, (left, top), font_scale, _TEXT_COLOR, color, padding=margin)
        left += width + margin


def _draw_scores(panel: BgrImage, scores: SceneScores, scale: float) -> None:
    column_width, margin, font_scale = panel.shape[1] // 4, round(6 * scale), 0.45 * scale
    _draw_text(panel, f"faces {scores.faces}", (margin, margin // 2), font_scale, _TEXT_COLOR, _PANEL_COLOR)
    named_scores = {"sound": scores.sound, "visual": scores.visual, "fused": scores.fused}
    for column_index, (name, score) in enumerate(named_scores.items(), start=1):
        left, bar_width = column_index * column_width, column_width - 2 * margin
        text = f"{name} none" if score is None else f"{name} {score:.2f}"
        _draw_text(panel, text, (left, margin // 2), font_scale, _TEXT_COLOR, _PANEL_COLOR)
        bar = panel[-margin - 1 : -margin // 2, left : left + bar_width]
        bar[:] = _BAR_BACKGROUND_COLOR
        bar[:, : round(bar_width * (score or 0))] = _ACCENT_COLOR


def _measure_text(text: str, font_scale: float, padding: int = 1) -> tuple[int, int]:
    (width, height), _ = cv2.getTextSize(text, _FONT, font_scale, 1)
    return width + 2 * padding, round(1.3 * height) + 2 * padding


def _draw_text(
    image: BgrImage,
    text: str,
    top_left: tuple[int, int],
    font_scale: float,
    text_color: _Color,
    background_color: _Color,
    padding: int = 1,
) -> None:
    (left, top), (width, height) = top_left, _measure_text(text, font_scale, padding)
    cv2.rectangle(image, (left, top, width, height), background_color, cv2.FILLED)
    origin = (left + padding, top + padding + round((height - 2 * padding) * 0.75))
    cv2.putText(image, text, origin, _FONT, font_scale, text_color, 1, cv2.LINE_AA)
