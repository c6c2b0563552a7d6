import numpy as np
import pytest

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.writer import save_model
from delegatebench.partitioning.planner import predict
from delegatebench.search import offer


def repeated(tmp_path, backend, layer):
    builder = GraphBuilder()
    value = builder.input([1, 16])
    for _ in range(60):
        weights = builder.constant(np.eye(16, dtype=np.float32))
        value = layer(builder, builder.op(Op.FULLY_CONNECTED, [value, weights, None]))
    save_model(builder.model(value), path := tmp_path / "repeated.tflite")
    binding = Binding(db.load_model(path), db.load_config(backend))
    return binding, predict(binding)


def flipped(builder, value):
    return builder.op(Op.REVERSE_V2, [value, builder.constant(np.array([0], np.int32))])


@pytest.fixture
def searched(monkeypatch):
    """The number of nodes in each model that is searched."""
    sizes, gain = [], offer._gain

    def counted(binding, plan):
        sizes.append(plan.coverage.total_nodes)
        return gain(binding, plan)

    monkeypatch.setattr(offer, "_gain", counted)
    return sizes


def test_a_backend_that_takes_nothing_of_the_first_layers_is_not_tried_on_the_rest(tmp_path, searched):
    assert offer.offer_fix_if_quick(*repeated(tmp_path, "hexagon", flipped)) is None
    assert searched and max(searched) < 20


def test_the_offer_is_for_the_whole_model_where_the_first_layers_promise_one(tmp_path, searched):
    binding, plan = repeated(tmp_path, "metal", flipped)
    assert plan.coverage.known_macs < offer.LEAST_SHARE_UNASKED
    found = offer.offer_fix_if_quick(binding, plan)
    assert (found.macs, found.partitions, searched[-1]) == (1, 1, 120)


def test_a_gain_that_leaves_the_backend_little_is_offered_only_when_asked(tmp_path):
    def flipped_and_kept_back(builder, value):
        return flipped(builder, builder.op(Op.LOGISTIC, [value]))

    config = {"backend": "metal", "partitioning": {"exclude_ops": ["FULLY_CONNECTED"]}}
    binding, plan = repeated(tmp_path, config, flipped_and_kept_back)
    assert offer.offer_fix(binding, plan).macs < offer.LEAST_SHARE_UNASKED
    assert offer.offer_fix_if_quick(binding, plan) is None
