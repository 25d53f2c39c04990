"""The expression model, and the test-time augmentation that it is exported with."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgeguard.vision.expressions import EXPRESSIONS

INPUT_SIZE = 40

# The channels, kernel size and stride of each convolution.
_LAYERS = (
    (32, 4, 2),
    (32, 3, 1),
    (80, 3, 2),
    (80, 3, 1),
    (80, 3, 1),
    (160, 3, 2),
    (160, 3, 1),
    (160, 3, 1),
    (256, 3, 2),
    (256, 3, 1),
)


class ExpressionCnn(nn.Module):
    """Maps gray levels from 0 to 255, with shape (n, 1, size, size), to logits."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        input_channels = 1
        for channels, kernel_size, stride in _LAYERS:
            convolution = nn.Conv2d(input_channels, channels, kernel_size, stride, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]
            input_channels = channels
        self.backbone = nn.Sequential(*layers)
        self.pooling = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.2))
        self.classifier = nn.Linear(input_channels, len(EXPRESSIONS))

    def forward(self, faces: Tensor) -> Tensor:
        # Normalizing each face's brightness and contrast makes the logits independent of the lighting.
        weight, bias = torch.ones(1, device=faces.device), torch.zeros(1, device=faces.device)
        normalized = functional.instance_norm(faces, weight=weight, bias=bias, eps=4.0)
        logits: Tensor = self.classifier(self.pooling(self.backbone(normalized)))
        return logits


class TwoViewEnsemble(nn.Module):
    """Averages the logits of a face and of a tighter crop of its mirror image."""

    def __init__(self, model: ExpressionCnn) -> None:
        super().__init__()
        self.model = model

    def forward(self, faces: Tensor) -> Tensor:
        logits: Tensor = self.model(torch.cat([crop_center(faces, margin=2), crop_center(faces, margin=4).flip(3)]))
        return logits.view(2, -1, len(EXPRESSIONS)).mean(0)


def crop_center(faces: Tensor, margin: int) -> Tensor:
    """Remove `margin` pixels from each edge, and resize to INPUT_SIZE."""
    return functional.interpolate(faces[:, :, margin:-margin, margin:-margin], INPUT_SIZE, mode="bilinear")
