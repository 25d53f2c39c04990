"""Simulate the effects of a camera and a face detector on a batch of faces."""

import math

import torch
from torch import Tensor
from torch.nn import functional

_DEGRADED_FRACTION = 0.2
_OCCLUDED_FRACTION = 0.4


@torch.autocast("cpu", enabled=False)  # A sampling grid in bfloat16 would be too coarse.
def augment_faces(crops: Tensor, size: int, visible_fraction: float, strength: float) -> Tensor:
    """Map shuffled uint8 `crops` (n, 48, 48) to gray levels from 0 to 255, with shape (n, 1, size, size).

    `visible_fraction` is the mean fraction of a face's width that stays in view. `strength` is from 0 to 1.
    """
    faces = _apply_random_affine(crops[:, None].float() / 255, size, visible_fraction, strength)
    faces = faces ** _draw_triangular(len(faces), 0.4 * strength).exp().view(-1, 1, 1, 1)
    side_lighting = _draw_triangular(len(faces), 0.25 * strength).view(-1, 1, 1, 1) * torch.linspace(-1, 1, size)
    faces *= 1 + side_lighting
    degraded_count = round(len(faces) * _DEGRADED_FRACTION * strength)
    faces[:degraded_count] = torch.cat([_degrade_faces(chunk) for chunk in faces[:degraded_count].chunk(4)])
    return 255 * _occlude_faces(faces, _OCCLUDED_FRACTION * strength**2)


def _draw_triangular(count: int, limit: float) -> Tensor:
    return limit * (torch.rand(count) - torch.rand(count))


def _apply_random_affine(faces: Tensor, size: int, visible_fraction: float, strength: float) -> Tensor:
    face_count = len(faces)

    def draw_offsets(limit: float) -> Tensor:
        return _draw_triangular(face_count, limit * strength)

    angle, y_scale = draw_offsets(math.radians(25)), 0.95 * visible_fraction * draw_offsets(0.25).exp()
    x_scale = y_scale * draw_offsets(0.12).exp() * (2 * torch.randint(2, (face_count,)) - 1)
    entries = [x_scale * angle.cos(), -y_scale * angle.sin(), draw_offsets(0.22)]
    entries += [x_scale * angle.sin(), y_scale * angle.cos(), draw_offsets(0.22)]
    matrices = torch.stack(entries, 1).view(-1, 2, 3)
    grid = functional.affine_grid(matrices, [face_count, 1, size, size], align_corners=False)
    return functional.grid_sample(faces, grid, "bicubic", "border", align_corners=False).clamp(0, 1)


def _degrade_faces(faces: Tensor) -> Tensor:
    """Downscale, add noise, darken, and upscale again."""
    face_count, size = len(faces), faces.shape[-1]
    faces = functional.interpolate(faces, int(torch.randint(16, size + 1, ())), mode="bilinear", antialias=True)
    faces = faces + 0.06 * torch.rand(face_count, 1, 1, 1) * torch.randn_like(faces)
    faces = (faces * (0.15 + 0.85 * torch.rand(face_count, 1, 1, 1))).clamp(0, 1)
    return functional.interpolate((255 * faces).round() / 255, size, mode="bilinear")


def _occlude_faces(faces: Tensor, probability: float) -> Tensor:
    """Fill a rectangle with the mean gray level, to simulate a hand or another head."""
    face_count, positions = len(faces), torch.linspace(0, 1, faces.shape[-1])
    rows, columns = (
        (positions - torch.rand(face_count, 1)).abs() < 0.1 + 0.17 * torch.rand(face_count, 1) for _ in range(2)
    )
    mask = rows[:, :, None] & columns[:, None] & (torch.rand(face_count, 1, 1) < probability)
    return torch.where(mask[:, None], faces.mean((2, 3), keepdim=True), faces)
