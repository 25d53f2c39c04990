"""The two audio models. Both are stacks of plain causal convolutions, so that they can be streamed in int8."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.inference.features import MFCC_COUNT, WaveformFeatures
from edgeguard.verifier.yamnet import EMBEDDING_WIDTH, TAG_COUNT

INPUT_SCALE = 1 / 32
FILTER_COUNT = 80
FILTER_OUTPUT_SCALE = 0.1
_FILTER_TAP_COUNT = 192


@dataclass(frozen=True)
class LayerSpec:
    """A convolution, batch normalization and ReLU. Pairs are (time, width)."""

    channels: int
    kernel: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    dilation: int = 1
    residual: bool = False

    @property
    def past_frames(self) -> int:
        return (self.kernel[0] - 1) * self.dilation + 1 - self.stride[0]

    @property
    def width_padding(self) -> int:
        return (self.kernel[1] - self.stride[1] + 1) // 2


@dataclass(frozen=True)
class Architecture:
    """Each branch reads one input, and `trunk` reads their concatenated outputs."""

    input_channels: tuple[int, int]
    main_branch: tuple[LayerSpec, ...]
    side_branch: tuple[LayerSpec, ...]
    trunk: tuple[LayerSpec, ...]
    has_filter_bank: bool = False
    """If True, the main input is raw samples, and passes through a `FilterBank` first."""


def _build_context_layers(channels: int) -> tuple[LayerSpec, ...]:
    """Return layers whose receptive field is 16 steps, or 4 s: a siren's wail, or several sobs."""
    return tuple(LayerSpec(channels, (2, 1), dilation=dilation, residual=True) for dilation in (1, 2, 4, 8))


ARCHITECTURES = {
    "mfcc": Architecture(
        input_channels=(2, MFCC_COUNT),
        main_branch=(
            LayerSpec(32, (4, 4), (2, 2)),
            LayerSpec(64, (3, 3), (2, 2)),
            LayerSpec(64, (3, 3), residual=True),
            LayerSpec(96, (3, 3), (2, 2)),
            LayerSpec(96, (3, 3), residual=True),
            LayerSpec(160, (3, 3), (2, 2)),
            LayerSpec(160, (3, 3), residual=True),
            LayerSpec(320, (1, 4), (1, 4)),
        ),
        side_branch=(LayerSpec(64, (6, 1), (4, 1)), LayerSpec(64, (6, 1), (4, 1))),
        trunk=(LayerSpec(320, (2, 1)), *_build_context_layers(320), LayerSpec(320, (1, 1), residual=True)),
    ),
    "waveform": Architecture(
        input_channels=(FILTER_COUNT, 2),
        main_branch=(LayerSpec(128, (4, 1), (2, 1)),),
        side_branch=(LayerSpec(32, (6, 1), (2, 1)),),
        trunk=(
            LayerSpec(128, (3, 1), (2, 1)),
            LayerSpec(128, (3, 1), residual=True),
            LayerSpec(160, (3, 1), (2, 1)),
            LayerSpec(192, (4, 1), (2, 1)),
            *_build_context_layers(192),
        ),
        has_filter_bank=True,
    ),
}


class ConvBlock(nn.Module):
    def __init__(self, input_channels: int, spec: LayerSpec) -> None:
        super().__init__()
        self.spec = spec
        # Each row is one filter, in LiteRT's order: time, width, channel.
        fan_in = spec.kernel[0] * spec.kernel[1] * input_channels
        self.weight = nn.Parameter(torch.randn(spec.channels, fan_in) / fan_in**0.5)
        self.norm = nn.BatchNorm2d(spec.channels, momentum=0.03)
        nn.init.constant_(self.norm.weight, 0.3 if spec.residual else 1)

    def get_filters(self) -> Tensor:
        return self.weight.view(self.spec.channels, *self.spec.kernel, -1)

    def forward(self, inputs: Tensor) -> Tensor:
        spec = self.spec
        padded = functional.pad(inputs, (0, 0, spec.past_frames, 0)) if spec.past_frames else inputs
        filters = self.get_filters().permute(0, 3, 1, 2)
        outputs = functional.conv2d(padded, filters, None, spec.stride, (0, spec.width_padding), (spec.dilation, 1))
        outputs = self.norm(outputs)
        if spec.residual and self.training:
            # Dropping whole channels for a scene limits overfitting to the few positive recordings.
            outputs = functional.dropout2d(outputs, 0.15)
        return functional.relu(outputs + inputs if spec.residual else outputs, inplace=True)


class FilterBank(nn.Module):
    """Learned filters over each frame's samples, with max pooling and a logarithm. They start as Gabor filters."""

    def __init__(self) -> None:
        super().__init__()
        frequencies_hz = 700 * torch.linspace(0.15, 2.48, FILTER_COUNT).expm1()[:, None]
        taps = torch.arange(_FILTER_TAP_COUNT) - _FILTER_TAP_COUNT / 2
        envelopes = torch.exp(-((taps * (700 + frequencies_hz) / 130_000) ** 2))
        envelopes *= torch.hann_window(_FILTER_TAP_COUNT) ** 0.5
        self.weight = nn.Parameter(envelopes * torch.cos(2 * torch.pi * frequencies_hz / SAMPLE_RATE_HZ * taps))

    def get_filters(self) -> Tensor:
        return functional.normalize(self.weight).view(FILTER_COUNT, 1, -1, WaveformFeatures.CHANNEL_COUNT)

    def forward(self, inputs: Tensor) -> Tensor:
        magnitudes = functional.conv2d(inputs, self.get_filters().permute(0, 3, 1, 2)).abs()
        peaks = (functional.max_pool2d(magnitudes, (1, magnitudes.shape[3])) / FILTER_OUTPUT_SCALE + 1).clamp(max=255)
        # The logarithm magnifies the int8 rounding of faint bands, so training includes it (straight-through).
        return ((peaks + (peaks.round() - peaks).detach()) * FILTER_OUTPUT_SCALE).log()


class AudioModel(nn.Module):
    def __init__(self, architecture: Architecture, label_count: int) -> None:
        super().__init__()
        main_channels, side_channels = architecture.input_channels
        self.main_branch = _build_stack(main_channels, architecture.main_branch)
        if architecture.has_filter_bank:
            self.main_branch.insert(0, FilterBank())
        self.side_branch = _build_stack(side_channels, architecture.side_branch)
        trunk_channels = architecture.main_branch[-1].channels + architecture.side_branch[-1].channels
        self.trunk = _build_stack(trunk_channels, architecture.trunk)
        width = architecture.trunk[-1].channels
        self.label_head = nn.Linear(width, label_count)
        # These two heads predict the teacher's outputs.
        self.audioset_head, self.embedding_head = nn.Linear(width, TAG_COUNT), nn.Linear(width, EMBEDDING_WIDTH)
        nn.init.constant_(self.label_head.bias, -4)
        nn.init.constant_(self.audioset_head.bias, -6)

    def truncate_label_head(self, label_count: int) -> None:
        """Keep the outputs of the first `label_count` labels."""
        head = self.label_head
        head.weight, head.bias = nn.Parameter(head.weight[:label_count]), nn.Parameter(head.bias[:label_count])
        head.out_features = label_count

    def forward(self, main: Tensor, side: Tensor) -> Tensor:
        """Map int8 inputs (batch, frames, width, channels) to embeddings (batch, steps, channels)."""
        main, side = (inputs.permute(0, 3, 1, 2) * INPUT_SCALE for inputs in (main, side))
        outputs: Tensor = self.trunk(torch.cat([self.main_branch(main), self.side_branch(side)], 1))
        return outputs[..., 0].transpose(1, 2)


def _build_stack(input_channels: int, specs: tuple[LayerSpec, ...]) -> nn.Sequential:
    return nn.Sequential(*map(ConvBlock, [input_channels, *(spec.channels for spec in specs)], specs))
