"""Finding rewrites, and saying why one was not used."""

import sys

import numpy as np
import pytest

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.model import DType, Op
from delegatebench.rewrite import catalogue, families
from delegatebench.rewrite.applying import NearMiss, Rewritable, apply_rewrites
from delegatebench.rewrite.declaration import DECLARED, Trigger
from delegatebench.rewrite.near_misses import near_misses, refused_nodes
from tests.rewrite import cases
from tests.rewrite.forcing import finished

NEW_FAMILY = """
from delegatebench.rewrite.declaration import rewrite

rewrite("toy.nothing", ops=None, pattern="Nothing", replacement="Nothing")(lambda node, draft: None)
"""


def model_of(build):
    graph = cases.Graph(np.random.default_rng(0))
    return finished(graph, build(graph))


def test_a_new_family_is_found_without_being_listed(tmp_path, monkeypatch):
    known = catalogue.all_rewrites()
    (tmp_path / "toy.py").write_text(NEW_FAMILY)
    monkeypatch.setattr(families, "__path__", [*families.__path__, str(tmp_path)])
    try:
        assert [each.id for each in catalogue.all_rewrites.__wrapped__() if each not in known] == [
            "toy.nothing"
        ]
    finally:
        del DECLARED[len(known) :], sys.modules[f"{families.__name__}.toy"]


@pytest.mark.parametrize(
    ("build", "backend", "expected"),
    [
        (
            lambda g: g.do(Op.TILE, g.input((2,)), g.ints([500])),
            "xnnpack",
            ("tile.concatenation", "it makes over 64 copies"),
        ),
        (
            lambda g: cases.sandwich(g, stride=2),
            "metal",
            ("dilation.convolution", "the convolution has a stride or a dilation of its own"),
        ),
        (
            lambda g: g.do(Op.POW, g.input((4,)), g.constant([2.5])),
            "xnnpack",
            ("formula.pow", "the power is not 2, 3 or 4"),
        ),
        (
            lambda g: cases.recurrent(g, is_counted=False)[0],
            "xnnpack",
            ("loop.unroll", "its number of trips is not a constant"),
        ),
    ],
)
def test_a_refused_node_has_the_precondition_that_it_missed(build, backend, expected):
    assert (
        NearMiss(*expected, needs_one_size=False)
        in near_misses(Binding(model_of(build), db.load_config(backend))).values()
    )


@pytest.mark.parametrize(
    ("build", "backend"),
    [
        (lambda g: g.do(Op.CUMSUM, g.input((2, 3)), g.ints(1)), "xnnpack"),
        (lambda g: g.do(Op.GELU, g.input((2, 3))), "neuron"),
        (lambda g: g.do(Op.ADD, g.input((2, 3)), g.weights(3)), "hexagon"),
    ],
    ids=["no pattern", "cured", "refused in any form"],
)
def test_other_refused_nodes_have_no_near_miss(build, backend):
    binding = Binding(model_of(build), db.load_config(backend))
    assert refused_nodes(binding) and not near_misses(binding)


def sites(build, backend, *others, **fields):
    configs = [db.load_config(each) for each in others]
    subject = Rewritable(
        model_of(build), db.load_config(backend), {0}, {(0, 0)}, other_configs=configs, **fields
    )
    return [site.kind.id for site in apply_rewrites(subject, [Trigger.REFUSAL]).sites]


def gelu(g):
    return g.do(Op.GELU, g.input((2, 3)))


def test_a_draft_must_suit_each_backend_that_took_the_node_but_not_one_that_refused_it_too():
    def lookup(g):
        return g.do(Op.EMBEDDING_LOOKUP, g.input((3,), DType.INT32), g.weights(9, 4), dtype=DType.FLOAT32)

    assert sites(gelu, "neuron", "xnnpack") == sites(gelu, "hexagon", "neuron") == ["formula.gelu"]
    assert sites(lookup, "ynnpack") == ["lookup.gather"]
    assert sites(lookup, "ynnpack", "neuron") == []


def test_a_barred_rewrite_is_not_tried():
    assert sites(gelu, "neuron", barred={"formula.gelu"}) == []
