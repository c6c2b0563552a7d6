import numpy as np
import pytest
from flatbuffers import flexbuffers

from delegatebench.errors import ModelError
from delegatebench.model import DType, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support.reference import numpy_session, random_inputs, reference_runner

SCALES = {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}


def ssd_head(rng, dtype, columns, settings):
    graph, count = GraphBuilder(), 400
    anchors = rng.integers(40, 256, (count, 4), np.uint8)
    quantized = dtype is DType.UINT8
    offsets, scores = (Quantization.of(0.02, 128), Quantization.of(1 / 256)) if quantized else (None, None)
    inputs = [
        graph.input((1, count, 6), dtype, offsets),
        graph.input((1, count, columns), dtype, scores),
        graph.constant(anchors if quantized else anchors / np.float32(256), quantization=scores),
    ]
    outputs = [graph.tensor(()) for _ in range(4)]
    graph.node(
        "TFLite_Detection_PostProcess", inputs, outputs, custom_options=bytes(flexbuffers.Dumps(settings))
    )
    return graph.model(*outputs)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.UINT8])
def test_matches_reference_with_tied_scores(dtype, regular, seed):
    rng, per_box = np.random.default_rng(seed), 1 if regular else 1 + seed % 4
    settings = SCALES | {
        "num_classes": 7,
        "max_detections": int(rng.integers(1, 100)),
        "max_classes_per_detection": per_box,
        "detections_per_class": int(rng.integers(1, 20)),
        "use_regular_nms": regular,
        "nms_score_threshold": float(rng.choice([0.25, 0.75, 2], p=[0.5, 0.4, 0.1])),
        "nms_iou_threshold": rng.uniform(0.1, 0.7),
    }
    model = ssd_head(rng, dtype, 7 + seed % 2, settings)
    offsets, scores = random_inputs(rng, model)
    inputs = [offsets, scores & 0xE0 if dtype is DType.UINT8 else np.round(scores * 4) / 4]
    *got, got_count = numpy_session(model).run(inputs)
    *want, want_count = reference_runner(model)(inputs)
    assert got_count == want_count
    filled = int(want_count[0]) * per_box  # The runtime leaves the rest uninitialized.
    for ours, theirs in zip(got, want, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours[0, :filled], theirs[0, :filled], atol=1e-6)
        assert not ours[0, filled:].any()


def test_missing_settings_are_named():
    with pytest.raises(ModelError, match="lacks max_detections, num_classes, nms_iou_threshold"):
        numpy_session(ssd_head(np.random.default_rng(0), DType.FLOAT32, 3, SCALES))
