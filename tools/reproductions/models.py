"""The papers' three CNN architectures. Each returns one logit for each clip."""

import functools

import torch
from torch import Tensor, nn
from torch.nn import functional

VARIANTS = {"LV-18": (1, 8), "LV-24": (2, 4), "LV-42": (4, 2), "LV-81": (8, 1)}
"""Stride and pooling."""

_DROPOUT = 0.25
_CHANNEL_COUNTS = ((1, 32), (32, 64), (64, 96))
_MASK_POOL_SIZE = 1 << 22


class DangerCnn(nn.Module):
    """Three blocks of convolution, pooling and dropout, then the mean over time, and two dense layers.

    Its convolutions are 2-D ones of height 1, since only those have a fast layout on a CPU.
    """

    def __init__(self, stride: int, pooling: int, kernel: int = 8, padding: int = 0) -> None:
        super().__init__()
        self.pooling = pooling
        self.blocks = nn.ModuleList(
            nn.Conv2d(*pair, (1, kernel), (1, stride), (0, padding)) for pair in _CHANNEL_COUNTS
        )
        self.dense = nn.Sequential(nn.Linear(_CHANNEL_COUNTS[-1][1], 64), nn.ReLU(), nn.Linear(64, 1))
        for layer in (*self.blocks, self.dense[0]):
            nn.init.kaiming_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.to(memory_format=torch.channels_last)

    def forward(self, values: Tensor) -> Tensor:
        values = values[:, None, :, None].permute(0, 3, 1, 2)
        for block in self.blocks:
            values = block(values)
            values = (functional.max_pool2d(values, (1, self.pooling)) if self.pooling > 1 else values).relu()
            values = _apply_dropout(values) if self.training else values
        return self.dense(values.mean((2, 3)))[:, 0]


def build_feature_cnn() -> DangerCnn:
    """For the 32 features of a clip. The paper gives no layers, so this has the same blocks, with a kernel of 3."""
    return DangerCnn(stride=1, pooling=2, kernel=3, padding=1)


class SafeCnn(nn.Module):
    """Takes (clips, frames, MFCCs), and standardizes them with the statistics from `fit_scaler`."""

    MFCC_COUNT = 40

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(self.MFCC_COUNT))
        self.register_buffer("deviation", torch.ones(self.MFCC_COUNT))
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(in_channels, out_channels, (1, 3), padding=(0, 1)),
                nn.BatchNorm2d(out_channels),
                nn.ReLU(),
                nn.MaxPool2d((1, 2)),
            )
            for in_channels, out_channels in ((self.MFCC_COUNT, 32), (32, 64), (64, 128))
        )
        self.dense = nn.Sequential(nn.Dropout(0.5), nn.Linear(128, 1))
        self.to(memory_format=torch.channels_last)

    def fit_scaler(self, mfccs: Tensor) -> None:
        self.deviation, self.mean = torch.std_mean(mfccs.float(), (0, 1))

    def forward(self, mfccs: Tensor) -> Tensor:
        values = ((mfccs - self.mean) / self.deviation)[:, None].permute(0, 3, 1, 2)
        for block in self.blocks:
            values = block(values)
        return self.dense(values.mean((2, 3)))[:, 0]


def _apply_dropout(values: Tensor) -> Tensor:
    """Slice the mask from a pool at a random index. Drawing each mask would take half of the training time."""
    start = int(torch.randint(_MASK_POOL_SIZE - values.numel(), ()))
    mask = _build_mask_pool(values.dtype)[start : start + values.numel()]
    return values * mask.view(len(values), 1, -1, values.shape[1]).permute(0, 3, 1, 2)


@functools.cache
def _build_mask_pool(dtype: torch.dtype) -> Tensor:
    keep_mask = torch.rand(_MASK_POOL_SIZE, generator=torch.Generator().manual_seed(0)) >= _DROPOUT
    return (keep_mask / (1 - _DROPOUT)).to(dtype)
