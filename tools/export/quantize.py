"""Convert trained audio models to the streaming int8 models that `edgeguard.inference.litert` runs."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from edgeguard.audio_types import FRAMES_PER_STEP, Float32Array
from edgeguard.labels import MANIFEST_FILE_NAME, LabelRegistry, Manifest, load_manifest
from tools.export.tflite_builder import GraphBuilder, Quantization, TensorSpec
from tools.training.audio.model import FILTER_COUNT, FILTER_OUTPUT_SCALE, INPUT_SCALE, AudioModel, ConvBlock, FilterBank

_LOGIT_QUANTIZATION = Quantization.from_range(-16, 10)
_CLIPPED_FRACTION = 1e-6  # Positives are rare and cause the largest activations, so almost nothing is clipped.


def export_models(
    models: Mapping[str, AudioModel],
    example_inputs: Mapping[str, tuple[Tensor, Tensor]],
    registry: LabelRegistry,
    output_directory: Path,
) -> None:
    """Write `<name>.tflite` for each of `models`, and the manifest that they match."""
    for name, model in models.items():
        content = quantize_model(model, registry.model_labels, *example_inputs[name])
        (output_directory / f"{name}.tflite").write_bytes(content)
    manifest = Manifest(
        compute_embedding_version(models["mfcc"]), tuple(registry.values()), load_manifest().household_labels
    )
    (output_directory / MANIFEST_FILE_NAME).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def compute_embedding_version(model: AudioModel) -> str:
    """Return a hash of the weights, so that the embeddings of different weights are never compared."""
    return hashlib.sha256(b"".join(value.numpy().tobytes() for value in model.state_dict().values())).hexdigest()[:16]


def quantize_model(
    model: AudioModel, labels: Sequence[str], main: Tensor, side: Tensor, embedding_version: str | None = None
) -> bytes:
    """Return `model` as a LiteRT flatbuffer. The batch `main`, `side` sets the range of each activation.

    A model that reads another's embedding declares that one's `embedding_version` instead of its own.
    """
    if len(labels) != model.label_head.out_features:
        raise ValueError(f"got {len(labels)} labels, but the model has {model.label_head.out_features} outputs")
    quantizations = _measure_activations(model.eval(), main, side)
    # The branches are concatenated without requantization, so their outputs need the same scale.
    last_blocks = model.main_branch[-1], model.side_branch[-1]
    widest = max((quantizations[block] for block in last_blocks), key=lambda quantization: quantization.scale)
    quantizations |= dict.fromkeys(last_blocks, widest)
    graph = GraphBuilder()

    def add_stack(stack: nn.Sequential, tensor: TensorSpec) -> TensorSpec:
        for block in stack:
            if isinstance(block, FilterBank):
                tensor = _add_filter_bank(graph, block, tensor)
            else:
                tensor = _add_block(graph, cast(ConvBlock, block), tensor, quantizations)
        return tensor

    def add_input(name: str, batch: Tensor) -> TensorSpec:
        _, frame_count, width, channels = batch.shape
        frames_per_step = FRAMES_PER_STEP * frame_count // main.shape[1]
        return graph.add_input(name, TensorSpec(frames_per_step, width, channels, Quantization(INPUT_SCALE, 0)))

    main_input, side_input = add_input("main", main), add_input("side", side)
    branches = add_stack(model.main_branch, main_input), add_stack(model.side_branch, side_input)
    embedding = add_stack(model.trunk, graph.add_concatenation(*branches, "channels"))
    head_filters, head_bias = _to_numpy(model.label_head.weight)[:, None, None, :], _to_numpy(model.label_head.bias)
    logits = graph.add_convolution(embedding, head_filters, head_bias, _LOGIT_QUANTIZATION)
    graph.add_output(f"logits:{','.join(labels)}", logits)
    graph.add_output(f"embedding:{embedding_version or compute_embedding_version(model)}", embedding)
    return graph.to_bytes()


def _add_filter_bank(graph: GraphBuilder, bank: FilterBank, inputs: TensorSpec) -> TensorSpec:
    # Filtering once with each sign keeps all eight bits of the magnitude.
    bias = np.full(FILTER_COUNT, FILTER_OUTPUT_SCALE, np.float32)
    positive, negative = (
        graph.add_convolution(
            inputs, _to_numpy(sign * bank.get_filters()), bias, Quantization(FILTER_OUTPUT_SCALE, -128)
        )
        for sign in (1, -1)
    )
    peaks = graph.add_width_max_pool(graph.add_concatenation(positive, negative, "width"))
    return graph.add_log(peaks, Quantization.from_range(np.log(FILTER_OUTPUT_SCALE), np.log(255 * FILTER_OUTPUT_SCALE)))


def _add_block(
    graph: GraphBuilder, block: ConvBlock, inputs: TensorSpec, quantizations: dict[nn.Module, Quantization]
) -> TensorSpec:
    spec, norm, tensor = block.spec, block.norm, inputs
    if spec.past_frames:
        past = graph.add_input(f"past_{inputs.index}", replace(inputs, frames=spec.past_frames))
        tensor = graph.add_concatenation(past, inputs, "frames")
        graph.add_output(f"frames_{inputs.index}", tensor)
    if spec.width_padding:
        tensor = graph.add_width_padding(tensor, spec.width_padding)
    gain = norm.weight / (cast(Tensor, norm.running_var) + norm.eps).sqrt()
    filters = _to_numpy(block.get_filters() * gain[:, None, None, None])
    bias = _to_numpy(norm.bias - gain * cast(Tensor, norm.running_mean))
    quantization = quantizations[norm if spec.residual else block]
    tensor = graph.add_convolution(tensor, filters, bias, quantization, spec.stride, spec.dilation)
    return graph.add_rectified_sum(tensor, inputs, quantizations[block]) if spec.residual else tensor


def _measure_activations(model: AudioModel, main: Tensor, side: Tensor) -> dict[nn.Module, Quantization]:
    quantizations = {}

    def record_range(module: nn.Module, _inputs: object, outputs: Tensor) -> None:
        low, high = np.quantile(_to_numpy(outputs), [_CLIPPED_FRACTION, 1 - _CLIPPED_FRACTION])
        quantizations[module] = Quantization.from_range(min(float(low), 0), float(high))

    modules = [module for module in model.modules() if isinstance(module, ConvBlock | nn.BatchNorm2d)]
    hooks = [module.register_forward_hook(record_range) for module in modules]
    with torch.no_grad():
        model(main, side)
    for hook in hooks:
        hook.remove()
    return quantizations


def _to_numpy(tensor: Tensor) -> Float32Array:
    return tensor.detach().numpy()
