"""Generates tiny models with the interfaces of YAMNet and YuNet, which are not in the repository.

They run on the real runtimes, and exercise all of our code around the models. They say nothing about accuracy.
"""

import dataclasses
import hashlib
import math
import os
from pathlib import Path

from edgeguard.inference import download

# `pin_mock_models` runs at the start of every subprocess, so this module imports NumPy and the runtimes lazily.

USER_MODEL_DIRECTORY = Path(value) if (value := os.environ.get(download.MODEL_DIRECTORY_ENV_VAR)) else None
"""The directory of the real models, as it was before any test changed the environment."""

SIREN_CLASS_INDEX = 390
MOCK_FACE_COLOR = (255, 0, 0)
MOCK_FACE_STRIDE = 32
FRONTAL_LANDMARKS = ((0.28, 0.4), (0.72, 0.4), (0.5, 0.58), (0.32, 0.76), (0.68, 0.76))
"""The eyes, the nose and the corners of the mouth, as fractions of the face's box."""


def install_mock_models(directory, monkeypatch):
    """Make the Python subprocesses of this test load the mocks, and any other model that `directory` holds."""
    directory.mkdir(exist_ok=True)
    write_mock_yamnet(directory / download.YAMNET.name)
    write_mock_yunet(directory / download.YUNET.name)
    (directory / "sitecustomize.py").write_text(f"import {__name__} as mocks\nmocks.{pin_mock_models.__name__}()\n")
    monkeypatch.setenv(download.MODEL_DIRECTORY_ENV_VAR, os.fspath(directory))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.fspath, (directory, Path(__file__).parents[2]))))
    # The camera process inherits `sys.path`, and not PYTHONPATH.
    monkeypatch.syspath_prepend(directory)


def pin_mock_models():
    """Replace the expected size and SHA-256 of both models with those of the mocks."""

    def repin_model(model_file):
        content = Path(os.environ[download.MODEL_DIRECTORY_ENV_VAR], model_file.name).read_bytes()
        return dataclasses.replace(model_file, size=len(content), sha256=hashlib.sha256(content).hexdigest())

    download.YAMNET, download.YUNET = repin_model(download.YAMNET), repin_model(download.YUNET)


def write_mock_yamnet(path):
    """Write a model whose every output is proportional to the window's mean amplitude. Its only tag is "Siren"."""
    import numpy as np
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.tools import flatbuffer_utils

    from edgeguard.verifier import yamnet

    model, graph = schema.ModelT(), schema.SubGraphT()
    model.version, model.subgraphs, model.buffers, model.operatorCodes = 3, [graph], [schema.BufferT()], []
    graph.tensors, graph.operators = [], []

    def add_tensor(shape, tensor_type=schema.TensorType.FLOAT32, constant=None):
        tensor = schema.TensorT()
        tensor.shape, tensor.type = list(shape), tensor_type
        if constant is not None:
            tensor.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = np.frombuffer(constant.tobytes(), np.uint8)
        graph.tensors.append(tensor)
        return len(graph.tensors) - 1

    def add_operator(builtin_code, input_indices, output_index):
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = code.deprecatedBuiltinCode = builtin_code
        operator.opcodeIndex, operator.inputs, operator.outputs = (
            len(model.operatorCodes),
            input_indices,
            [output_index],
        )
        model.operatorCodes.append(code)
        graph.operators.append(operator)
        return output_index

    def scale_amplitude(gains):
        input_indices = [amplitude, add_tensor(gains.shape, constant=gains.astype(np.float32))]
        return add_operator(schema.BuiltinOperator.MUL, input_indices, add_tensor(gains.shape))

    samples = add_tensor([yamnet.WINDOW_SAMPLES])
    magnitudes = add_operator(schema.BuiltinOperator.ABS, [samples], add_tensor([yamnet.WINDOW_SAMPLES]))
    axis = add_tensor([1], schema.TensorType.INT32, np.int32([0]))
    amplitude = add_operator(schema.BuiltinOperator.MEAN, [magnitudes, axis], add_tensor([]))
    # A normalized window has an RMS of at most 0.16, so the score stays below 1.
    graph.inputs, graph.outputs = [samples], [scale_amplitude(6 * np.eye(1, yamnet.TAG_COUNT, SIREN_CLASS_INDEX))]
    activations = {
        yamnet.INTERMEDIATE_TENSOR_INDEX: scale_amplitude(np.full((1, 6, 4, yamnet.INTERMEDIATE_WIDTH // 4), 20)),
        yamnet.EMBEDDING_TENSOR_INDEX: scale_amplitude(np.full((1, 1, 1, yamnet.EMBEDDING_WIDTH), 10)),
    }
    for tensor_index, float_index in activations.items():
        while len(graph.tensors) < tensor_index:
            add_tensor([1])
        add_tensor(graph.tensors[float_index].shape, schema.TensorType.INT8)
        quantization = graph.tensors[tensor_index].quantization = schema.QuantizationParametersT()
        quantization.scale, quantization.zeroPoint = [1.0], [-128]
        add_operator(schema.BuiltinOperator.QUANTIZE, [float_index], tensor_index)
    # LiteRT preserves only the tensors that an operator reads, as the next layer does in the real model.
    for tensor_index in activations:
        add_operator(schema.BuiltinOperator.DEQUANTIZE, [tensor_index], add_tensor(graph.tensors[tensor_index].shape))
    flatbuffer_utils.write_model(model, os.fspath(path))
    return path


def write_mock_yunet(path):
    """Write a model that detects a frontal face in each grid cell of MOCK_FACE_STRIDE that has MOCK_FACE_COLOR.

    The score is the cell's mean of blue minus red, over 255. The box is centered on the cell, and is twice its size.
    Like YuNet's file, this one declares a fixed input size of 640 by 640.
    """
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper, save_model

    biases = {
        "cls": [0],
        "obj": [0],
        "bbox": [0.5, 0.5, math.log(2), math.log(2)],
        "kps": 2 * np.ravel(FRONTAL_LANDMARKS) - 0.5,
    }
    nodes, constants, outputs = [], [], []
    for head_name, bias in biases.items():
        for stride in (8, 16, 32):
            name, channel_count = f"{head_name}_{stride}", len(bias)
            weights = np.zeros((channel_count, 3, stride, stride), np.float32)
            if channel_count == 1 and stride == MOCK_FACE_STRIDE:
                weights[0, 0], weights[0, 2] = 1 / (255 * stride**2), -1 / (255 * stride**2)
            arrays = {"weights": weights, "bias": np.float32(bias), "shape": np.int64([1, -1, channel_count])}
            constants += [numpy_helper.from_array(array, f"{name}_{suffix}") for suffix, array in arrays.items()]
            convolution = {"kernel_shape": [stride] * 2, "strides": [stride] * 2}
            nodes += [
                helper.make_node("Conv", ["input", f"{name}_weights", f"{name}_bias"], [f"{name}_nchw"], **convolution),
                helper.make_node("Transpose", [f"{name}_nchw"], [f"{name}_nhwc"], perm=[0, 2, 3, 1]),
                helper.make_node("Reshape", [f"{name}_nhwc", f"{name}_shape"], [f"{name}_rows"]),
                helper.make_node("Relu", [f"{name}_rows"], [name]),
            ]
            outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, (640 // stride) ** 2, len(bias)]))
    image = helper.make_tensor_value_info("input", TensorProto.FLOAT, [1, 3, 640, 640])
    graph = helper.make_graph(nodes, "mock_yunet", [image], outputs, constants)
    save_model(helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 11)]), path)
    return path


def draw_mock_faces(cells, background_level=120, size=(640, 480)):
    """Return a gray image in which the mock YuNet detects a face at each (column, row) of `cells`."""
    import numpy as np

    image = np.full((size[1], size[0], 3), background_level, np.uint8)
    for column, row in cells:
        top, left = row * MOCK_FACE_STRIDE, column * MOCK_FACE_STRIDE
        image[top : top + MOCK_FACE_STRIDE, left : left + MOCK_FACE_STRIDE] = MOCK_FACE_COLOR
    return image
