"""Exports SAFE's model as a TensorFlow Lite file with float16 weights, which are dequantized at load."""

from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.tools import flatbuffer_utils
from torch import Tensor
from torch.nn.utils import fuse_conv_bn_eval

from edgeguard.audio_types import Float32Array
from tools.reproductions.models import SafeCnn

_OPERATORS = ("DEQUANTIZE", "SUB", "DIV", "CONV_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D", "LOGISTIC")


def export_model(model: SafeCnn, frame_count: int, path: Path) -> None:
    graph, shape = _GraphBuilder(), [1, 1, frame_count, model.MFCC_COUNT]
    tensor_index = input_index = graph.add_tensor(shape)
    tensor_index = graph.add_operator("SUB", [tensor_index, graph.add_weights(model.mean)], shape, schema.SubOptionsT())
    tensor_index = graph.add_operator(
        "DIV", [tensor_index, graph.add_weights(model.deviation)], shape, schema.DivOptionsT()
    )
    for convolution, norm, *_ in model.eval().blocks:
        fused = fuse_conv_bn_eval(convolution, norm)
        tensor_index = graph.add_convolution(
            tensor_index, fused.weight.permute(0, 2, 3, 1), fused.bias, frame_count, use_relu=True
        )
        frame_count //= 2
        tensor_index = graph.add_operator(
            "MAX_POOL_2D", [tensor_index], [1, 1, frame_count, len(fused.bias)], _build_pooling_options(2)
        )
    dense = model.dense[-1]
    tensor_index = graph.add_operator(
        "AVERAGE_POOL_2D", [tensor_index], [1, 1, 1, dense.in_features], _build_pooling_options(frame_count)
    )
    tensor_index = graph.add_convolution(tensor_index, dense.weight[:, None, None], dense.bias, 1, use_relu=False)
    path.write_bytes(graph.to_bytes(input_index, graph.add_operator("LOGISTIC", [tensor_index], [1, 1, 1, 1])))


class ExportedModel:
    def __init__(self, path: Path) -> None:
        self._interpreter = Interpreter(str(path), num_threads=1)
        self._interpreter.allocate_tensors()
        self._input, self._output = self._interpreter.get_input_details()[0], self._interpreter.get_output_details()[0]

    def score_window(self, mfccs: Float32Array) -> float:
        self._interpreter.set_tensor(self._input["index"], mfccs[None, None].astype(np.float32))
        self._interpreter.invoke()
        return self._interpreter.get_tensor(self._output["index"]).item()


def _build_pooling_options(frame_count: int) -> schema.Pool2DOptionsT:
    return schema.Pool2DOptionsT(
        padding=schema.Padding.VALID, strideW=frame_count, strideH=1, filterWidth=frame_count, filterHeight=1
    )


class _GraphBuilder:
    def __init__(self) -> None:
        self._buffers, self._tensors, self._operators = [schema.BufferT()], [], []

    def add_tensor(self, shape: list[int], type_code: int = schema.TensorType.FLOAT32, buffer: int = 0) -> int:
        self._tensors.append(schema.TensorT(shape=shape, type=type_code, buffer=buffer))
        return len(self._tensors) - 1

    def add_weights(self, values: Tensor) -> int:
        self._buffers.append(schema.BufferT(data=np.frombuffer(values.detach().half().numpy().tobytes(), np.uint8)))
        stored = self.add_tensor([*values.shape], schema.TensorType.FLOAT16, len(self._buffers) - 1)
        return self.add_operator("DEQUANTIZE", [stored], [*values.shape])

    def add_convolution(
        self, input_index: int, filters: Tensor, bias: Tensor, frame_count: int, *, use_relu: bool
    ) -> int:
        activation = schema.ActivationFunctionType.RELU if use_relu else schema.ActivationFunctionType.NONE
        options = schema.Conv2DOptionsT(
            padding=schema.Padding.SAME, strideW=1, strideH=1, fusedActivationFunction=activation
        )
        return self.add_operator(
            "CONV_2D",
            [input_index, self.add_weights(filters), self.add_weights(bias)],
            [1, 1, frame_count, len(bias)],
            options,
        )

    def add_operator(self, operator: str, inputs: list[int], shape: list[int], options: object = None) -> int:
        type_code = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T")) if options else 0
        self._operators.append(
            schema.OperatorT(
                _OPERATORS.index(operator), inputs, [output_index := self.add_tensor(shape)], type_code, options
            )
        )
        return output_index

    def to_bytes(self, input_index: int, output_index: int) -> bytes:
        # Only from its third version does DEQUANTIZE read float16.
        versions = {getattr(schema.BuiltinOperator, name): 3 if name == "DEQUANTIZE" else 1 for name in _OPERATORS}
        codes = [schema.OperatorCodeT(code, builtinCode=code, version=version) for code, version in versions.items()]
        graph = schema.SubGraphT(self._tensors, [input_index], [output_index], self._operators)
        return bytes(
            flatbuffer_utils.convert_object_to_bytearray(schema.ModelT(3, codes, [graph], buffers=self._buffers))
        )
