import numpy as np
import pytest

from edgeguard.inference.litert import StreamingModel
from tools.export.tflite_builder import GraphBuilder, Quantization, TensorSpec


def test_built_graph_convolves_across_block_boundaries(tmp_path):
    graph, identity = GraphBuilder(), Quantization(1, 0)
    main, side, past = (graph.add_input(name, TensorSpec(16, 1, 1, identity)) for name in ("main", "side", "past"))
    frames = graph.add_concatenation(past, main, "frames")
    graph.add_output("frames", frames)
    mean_filter = np.full((1, 32, 1, 1), 1 / 32, np.float32)
    logits = graph.add_convolution(frames, mean_filter, np.ones(1, np.float32), identity, stride=(16, 1))
    embedding = graph.add_convolution(side, mean_filter[:, :16], np.zeros(1, np.float32), identity, stride=(16, 1))
    graph.add_output("logits:mean", logits)
    graph.add_output("embedding:1", embedding)
    (tmp_path / "model").write_bytes(graph.to_bytes())

    model = StreamingModel(tmp_path / "model")
    steps = np.repeat(np.array([20, 40, -100], np.int8), 16)[:, None, None]
    assert [model.run_inference((block, block))[0].ravel().tolist() for block in (steps[:16], steps[16:])] == [
        [11],
        [31, -29],
    ]


def test_quantization_from_range_maps_the_limits_to_the_int8_limits():
    quantization = Quantization.from_range(-16, 10)
    limits = [(code - quantization.zero_point) * quantization.scale for code in (-128, 127)]
    assert limits == pytest.approx([-16, 10], abs=quantization.scale / 2)
