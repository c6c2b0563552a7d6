"""A compiler stands in for rules. Most tests use a toy one, which refuses the ops that it is told to."""

from dataclasses import dataclass, field, replace
from itertools import groupby
from uuid import uuid4

import pytest

import delegatebench as db
from delegatebench.backends import ethos_u
from delegatebench.backends.compiler import Compilation, CompiledStep, Compiler
from delegatebench.backends.rules import DOES_NOT_COMPILE, Reason, Verdict
from delegatebench.errors import EngineError
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.writer import rebuilt
from delegatebench.search.candidates import Goal, Search
from tests.support.cli import QUICK, cli_json, saved

REFUSED = Verdict((Reason("ethos-u.other", "No.", "Change it."),))


@dataclass
class Toy:
    refuses: set = field(default_factory=set)
    fails_on: Op | None = None
    raises: bool = False
    calls: int = 0

    def takes(self, node):
        return node.op not in self.refuses

    def compile(self, model, options):
        self.calls += 1
        (graph,) = model.subgraphs
        runs = groupby(graph.nodes, self.takes)
        steps = [CompiledStep(tuple(node.index for node in run), is_taken) for is_taken, run in runs]
        verdicts = {(0, node.index): REFUSED for node in graph.nodes if not self.takes(node)}
        if all(node.op is not self.fails_on for node in graph.nodes):
            return Compilation([steps], verdicts)
        if self.raises:
            raise EngineError("It gave up.")
        return Compilation([steps], verdicts, failure=Reason(f"ethos-u.{DOES_NOT_COMPILE}", "No.", "None."))


@pytest.fixture
def toy(monkeypatch):
    toy, version = Toy(), str(uuid4())
    compiler = Compiler(lambda: version, toy.compile, ())
    monkeypatch.setattr(ethos_u, "BACKEND", replace(ethos_u.BACKEND, compiler=compiler))
    return toy


def chain(*ops):
    graph = GraphBuilder()
    value = graph.op(Op.LOGISTIC, [graph.input((1, 4, 4, 8))])
    for op in ops:
        value = graph.op(Op.LOGISTIC, [graph.op(op, [value])])
    return rebuilt(graph.model(value))


def best(model, frozen=None):
    return Search(Goal(model, [db.load_config("ethos-u")], frozen or {})).best()


def ops_of(candidate):
    return {node.op for node in candidate.applied.model.subgraphs[0].nodes}


def test_the_calls_do_not_grow_with_the_nodes(toy):
    toy.refuses = {Op.NEG}
    found = best(chain(*[Op.NEG] * 20))
    assert (found.plans[0].source, found.plans[0].coverage.nodes) == ("observed", 1)
    assert toy.calls == 2


def test_a_rewrite_whose_node_it_refuses_is_taken_back(toy):
    toy.refuses = {Op.RELU_0_TO_1, Op.SQUARE, Op.MINIMUM}
    found = best(chain(Op.RELU_0_TO_1, Op.SQUARE))
    assert ops_of(found) == {Op.LOGISTIC, Op.RELU_0_TO_1, Op.MUL}


@pytest.mark.parametrize("raises", [False, True])
def test_only_the_rewrite_that_does_not_compile_is_left_out(toy, raises):
    toy.refuses, toy.fails_on, toy.raises = {Op.NEG, Op.RSQRT, Op.SQUARE}, Op.DIV, raises
    assert ops_of(best(chain(Op.NEG, Op.RSQRT, Op.SQUARE))) == {Op.LOGISTIC, Op.RSQRT, Op.MUL}


def test_two_faults_of_one_node_are_cured_though_it_names_neither(toy):
    toy.takes = lambda n: n.op is not Op.GATHER or (n.input(1).rank, n.input(1).dtype) == (1, DType.INT32)
    graph = GraphBuilder()
    table = graph.op(Op.LOGISTIC, [graph.input((5, 8))])
    rows = graph.op(Op.GATHER, [table, graph.input((2, 3), DType.INT64)], (2, 3, 8))
    found = best(rebuilt(graph.model(graph.op(Op.LOGISTIC, [rows]))), frozen={0: {}})
    assert found.plans[0].coverage.nodes == 1


def test_nothing_is_changed_where_every_cure_is_refused(toy):
    toy.refuses = {Op.NEG, Op.MUL}
    assert best(chain(Op.NEG)) is None


def test_fix_with_the_real_vela(tmp_path):
    graph = GraphBuilder()
    value = graph.op(Op.LOGISTIC, [graph.input((1, 4, 4, 8), DType.INT8, Quantization.of(1 / 256, -128))])
    flipped = graph.op(Op.REVERSE_V2, [value, graph.constant([1])])
    path = saved(graph.model(graph.op(Op.ADD, [flipped, value])), tmp_path)
    report = cli_json(
        "fix", path, "--config", "ethos-u", "--freeze", "--save", tmp_path / "fixed.tflite", *QUICK
    )
    before, after = (result["placement"] for result in report["results"])
    assert (before["coverage"]["partitions"], after["coverage"]["partitions"]) == (2, 1)
    assert (after["source"], after["coverage"]["nodes"]) == ("observed", 1)
