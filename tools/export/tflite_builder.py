"""Build an int8 LiteRT graph, operator by operator.

A converter would give the state tensors of a streaming model their own scales, and requantize them in each call. Here
they keep the scale of the tensor that they are sliced from, so the outputs are bit-exact for any block size.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils
from numpy.typing import NDArray

from edgeguard.audio_types import Float32Array

_OPERATORS = ("CONV_2D", "ADD", "CONCATENATION", "PAD", "MAX_POOL_2D", "LOG")
_AXES = {"frames": 1, "width": 2, "channels": 3}


@dataclass(frozen=True)
class Quantization:
    scale: float
    zero_point: int

    @classmethod
    def from_range(cls, low: float, high: float) -> Self:
        scale = (high - low) / 255
        return cls(scale, round(-128 - low / scale))


@dataclass(frozen=True)
class TensorSpec:
    """An int8 tensor, whose shape is (1, frames, width, channels) for an input of one step."""

    frames: int
    width: int
    channels: int
    quantization: Quantization
    index: int = -1


class GraphBuilder:
    def __init__(self) -> None:
        self._buffers = [schema.BufferT()]
        self._graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])

    def add_input(self, name: str, spec: TensorSpec) -> TensorSpec:
        tensor = self._add_tensor(spec)
        self._graph.tensors[tensor.index].name = name
        self._graph.inputs.append(tensor.index)
        return tensor

    def add_output(self, name: str, tensor: TensorSpec) -> None:
        self._graph.tensors[tensor.index].name = name
        self._graph.outputs.append(tensor.index)

    def add_concatenation(self, first: TensorSpec, second: TensorSpec, axis: str) -> TensorSpec:
        output = replace(first, **{axis: getattr(first, axis) + getattr(second, axis)})
        options = schema.ConcatenationOptionsT(axis=_AXES[axis])
        return self._add_operator("CONCATENATION", [first.index, second.index], output, options)

    def add_width_max_pool(self, inputs: TensorSpec) -> TensorSpec:
        options = schema.Pool2DOptionsT(
            padding=schema.Padding.VALID, strideW=1, strideH=1, filterWidth=inputs.width, filterHeight=1
        )
        return self._add_operator("MAX_POOL_2D", [inputs.index], replace(inputs, width=1), options)

    def add_log(self, inputs: TensorSpec, quantization: Quantization) -> TensorSpec:
        return self._add_operator("LOG", [inputs.index], replace(inputs, quantization=quantization), None)

    def add_width_padding(self, inputs: TensorSpec, padding: int) -> TensorSpec:
        paddings = self._add_constant(np.array([[0, 0], [0, 0], [padding, padding], [0, 0]], np.int32))
        output = replace(inputs, width=inputs.width + 2 * padding)
        return self._add_operator("PAD", [inputs.index, paddings], output, schema.PadOptionsT())

    def add_rectified_sum(self, first: TensorSpec, second: TensorSpec, quantization: Quantization) -> TensorSpec:
        options = schema.AddOptionsT(fusedActivationFunction=schema.ActivationFunctionType.RELU)
        return self._add_operator(
            "ADD", [first.index, second.index], replace(first, quantization=quantization), options
        )

    def add_convolution(
        self,
        inputs: TensorSpec,
        filters: Float32Array,
        bias: Float32Array,
        quantization: Quantization,
        stride: tuple[int, int] = (1, 1),
        dilation: int = 1,
    ) -> TensorSpec:
        """If the range of `quantization` starts at 0, saturation acts as a ReLU."""
        filter_scales = np.maximum(np.abs(filters).max(axis=(1, 2, 3)), 1e-4) / 127
        bias_scales = filter_scales * np.float32(inputs.quantization.scale)
        int8_filters = np.rint(filters / filter_scales[:, None, None, None]).astype(np.int8)
        filter_index = self._add_constant(int8_filters, filter_scales)
        bias_index = self._add_constant(np.rint(bias / bias_scales).astype(np.int32), bias_scales)
        channels, kernel_frames, kernel_width, _ = filters.shape
        frames = (inputs.frames - (kernel_frames - 1) * dilation - 1) // stride[0] + 1
        output = TensorSpec(frames, (inputs.width - kernel_width) // stride[1] + 1, channels, quantization)
        options = schema.Conv2DOptionsT(
            padding=schema.Padding.VALID, strideH=stride[0], strideW=stride[1], dilationHFactor=dilation
        )
        return self._add_operator("CONV_2D", [inputs.index, filter_index, bias_index], output, options)

    def to_bytes(self) -> bytes:
        builtin_codes = [getattr(schema.BuiltinOperator, name) for name in _OPERATORS]
        codes = [
            schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code, version=2) for code in builtin_codes
        ]
        model = schema.ModelT(version=3, operatorCodes=codes, subgraphs=[self._graph], buffers=self._buffers)
        return bytes(flatbuffer_utils.convert_object_to_bytearray(model))

    def _add_operator(self, name: str, input_indices: list[int], spec: TensorSpec, options: object) -> TensorSpec:
        output = self._add_tensor(spec)
        operator = schema.OperatorT(opcodeIndex=_OPERATORS.index(name), inputs=input_indices, outputs=[output.index])
        if options:
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T"))
        self._graph.operators.append(operator)
        return output

    def _add_tensor(self, spec: TensorSpec) -> TensorSpec:
        quantization = spec.quantization
        parameters = schema.QuantizationParametersT(scale=[quantization.scale], zeroPoint=[quantization.zero_point])
        shape = [1, spec.frames, spec.width, spec.channels]
        self._graph.tensors.append(schema.TensorT(shape=shape, type=schema.TensorType.INT8, quantization=parameters))
        return replace(spec, index=len(self._graph.tensors) - 1)

    def _add_constant(self, values: NDArray[Any], scales: Float32Array | None = None) -> int:
        tensor_type = getattr(schema.TensorType, values.dtype.name.upper())
        tensor = schema.TensorT(shape=list(values.shape), type=tensor_type, buffer=len(self._buffers))
        if scales is not None:
            tensor.quantization = schema.QuantizationParametersT(scale=scales.tolist(), zeroPoint=[0] * len(scales))
        self._buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1
