"""Export PyTorch models to int8 ONNX."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_dynamic, quantize_static
from torch import Tensor, nn

_CALIBRATION_BATCH_COUNT = 8
# `reduce_range` gives 7-bit weights. With 8 bits, the sums overflow on x86 processors that lack VNNI.
_WEIGHT_OPTIONS = {"per_channel": True, "reduce_range": True, "weight_type": QuantType.QInt8}


def export_dynamic_int8(
    model: nn.Module,
    example_inputs: dict[str, Tensor],
    path: Path,
    *,
    dynamic_axis: int | None = None,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Quantize the weights only. `example_inputs` has one batch of each input, whose `dynamic_axis` may vary."""
    with _export_float(model, example_inputs, dynamic_axis) as float_path:
        quantize_dynamic(float_path, path, **_WEIGHT_OPTIONS)
    if metadata:
        graph = onnx.load(path)
        onnx.helper.set_model_props(graph, dict(metadata))
        onnx.save(graph, path)


def export_static_int8(model: nn.Module, input_name: str, examples: Tensor, path: Path) -> None:
    """Quantize the convolutions and their activations, whose ranges `examples` set. The batch size may vary."""
    with _export_float(model, {input_name: examples[:1]}, dynamic_axis=0) as float_path:
        quantize_static(
            float_path,
            path,
            _CalibrationReader(input_name, examples.numpy()),
            op_types_to_quantize=["Conv", "Relu"],
            activation_type=QuantType.QUInt8,
            **_WEIGHT_OPTIONS,
        )


@contextmanager
def _export_float(model: nn.Module, example_inputs: dict[str, Tensor], dynamic_axis: int | None) -> Iterator[Path]:
    axes = None if dynamic_axis is None else {name: {dynamic_axis: "size"} for name in example_inputs}
    with tempfile.TemporaryDirectory() as directory:
        path, inputs = Path(directory, "float.onnx"), tuple(example_inputs.values())
        torch.onnx.export(
            model.cpu().eval(), inputs, path, input_names=[*example_inputs], dynamic_axes=axes, dynamo=False
        )
        yield path


class _CalibrationReader(CalibrationDataReader):
    def __init__(self, input_name: str, examples: NDArray[np.float32]) -> None:
        self._batches = ({input_name: batch} for batch in np.array_split(examples, _CALIBRATION_BATCH_COUNT))

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self._batches, None)
