import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

import delegatebench as db
from delegatebench.backends.numerics import Numerics
from delegatebench.backends.registry import get_backend
from delegatebench.config.binding import Binding
from delegatebench.engines.numpy import compiler
from delegatebench.engines.numpy.engine import NumpyEngine
from delegatebench.engines.numpy.memory import required_bytes
from delegatebench.errors import EngineError, MemoryLimitError, ModelError, UnsupportedOpError
from delegatebench.kernels.registry import Kernel, declared_kernels
from delegatebench.model import Op, Signature
from delegatebench.model.builder import GraphBuilder, assemble
from tests.support.reference import numpy_session
from tests.support.stateful import counted_loop, delay_line

X = np.float32([-1, 2])


def binding_of(model, **config):
    return Binding(model, db.load_config({"backend": "cpu", **config}))


def engine_of(model, **config):
    return NumpyEngine(binding_of(model, **config))


def chain(*kinds, shape=(2,), **input_fields):
    graph = GraphBuilder()
    x = graph.input(shape, **input_fields)
    for kind in kinds:
        x = graph.op(kind, [x])
    return graph.model(x)


@pytest.fixture
def custom_kernel(monkeypatch):
    def declare(name, invoke):
        kernel = Kernel(lambda node, context: invoke, None, 0, None, True)
        monkeypatch.setitem(declared_kernels(), name, [kernel])

    return declare


def test_arrays_given_and_returned_are_the_callers_own():
    session, given = numpy_session(delay_line()), X.copy()
    (first,) = session.run([given])
    given[:] = 0
    (second,) = session.run([given])
    assert (first.tolist(), second.tolist()) == ([7, 7], [-1, 2])


def test_an_output_that_is_an_input_or_a_constant_is_a_copy():
    graph = GraphBuilder()
    session = numpy_session(graph.model(graph.input([2]), graph.constant(X)))
    for output in session.run([X]):
        output[:] = 0
    assert [output.tolist() for output in session.run([X])] == [[-1, 2], [-1, 2]]


def test_variable_tensors_are_never_seen_through_a_view(custom_kernel):
    custom_kernel("Bump", lambda state: np.add(state, 1, out=state))
    graph = GraphBuilder()
    state = graph.input([2], is_variable=True)
    before = graph.op(Op.RESHAPE, [state, graph.constant([2])])
    given = X.copy()
    outputs = numpy_session(graph.model(before, graph.op("Bump", [state]))).run([given])
    assert [array.tolist() for array in (given, *outputs)] == [[-1, 2], [-1, 2], [0, 3]]


def test_sessions_do_not_share_variables():
    model = delay_line()
    numpy_session(model).run([X])
    assert numpy_session(model).run([X])[0].tolist() == [7, 7]


def test_a_new_input_shape_keeps_variables():
    session = numpy_session(delay_line(shape_signature=(-1,)))
    outputs = [session.run([np.full(n, n, np.float32)])[0].tolist() for n in (2, 3, 2)]
    assert outputs == [[7, 7], [2, 2], [3, 3, 3]]


def test_each_signature_runs_its_own_subgraph():
    graphs = [GraphBuilder(), GraphBuilder()]
    results = [graph.op(op, [graph.input([2])]) for graph, op in zip(graphs, (Op.NEG, Op.ABS), strict=True)]
    model = assemble(
        [graph.subgraph(y, index=n) for n, (graph, y) in enumerate(zip(graphs, results, strict=True))],
        [Signature(key, n, {"x": 0}, {"y": 1}) for n, key in enumerate(["negate", "magnitude"])],
    )
    assert numpy_session(model).run([X])[0].tolist() == [1, -2]
    assert numpy_session(model, signature="magnitude").run({"x": X})[0].tolist() == [1, 2]


def test_constants_are_folded_once(custom_kernel):
    calls = []
    custom_kernel("Counted", lambda x: calls.append(x) or x + 1)
    graph = GraphBuilder()
    offset = graph.op("Counted", [graph.op("Counted", [graph.constant(X)])])
    session = numpy_session(graph.model(graph.op(Op.ADD, [graph.input([2]), offset])))
    assert [session.run([X])[0].tolist() for _ in range(3)] == [[0, 6]] * 3
    assert len(calls) == 2


def test_dead_values_are_dropped():
    x = np.ones(250_000, np.float32)
    session = numpy_session(chain(*[Op.NEG] * 30, shape=x.shape))
    tracemalloc.start()
    try:
        session.run([x])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert x.nbytes < peak < 3 * x.nbytes


def test_each_partition_uses_its_backends_numerics(monkeypatch):
    prepared = []

    def recording(name):
        class Recording(Numerics):
            def prepare(self, node, context):
                prepared.append((node.index, name))
                return super().prepare(node, context)

        return replace(get_backend(name), numerics=lambda model, options: Recording())

    monkeypatch.setattr(compiler, "get_backend", recording)
    engine_of(chain(Op.ABS, Op.NEG, Op.ABS), backend="xnnpack", partitioning={"exclude_nodes": [1]})
    assert prepared == [(0, "xnnpack"), (1, "cpu"), (2, "xnnpack")]


def test_everything_lacking_is_reported_at_once():
    model = counted_loop(lambda body, x: body.op("Second", [body.op("First", [body.op("First", [x])])]))
    with pytest.raises(UnsupportedOpError, match=r"First, at node 1 .* of subgraph 2 and 1 more; Second, at"):
        numpy_session(model)


def test_a_failure_in_a_loop_names_the_inner_node(custom_kernel):
    custom_kernel("Broken", lambda x: x[5])
    engine = engine_of(counted_loop(lambda body, x: body.op("Broken", [x], name="inner")))
    engine.set_inputs([np.array(0, np.int32), X])
    engine.invoke()
    engine.set_inputs([np.array(1, np.int32), X])
    with pytest.raises(EngineError, match=r'^node 1 \(Broken "inner"\) of subgraph 2 failed'):
        engine.invoke()
    with pytest.raises(EngineError, match="did not finish"):
        engine.outputs()


def test_a_failure_while_folding_names_the_node(custom_kernel):
    custom_kernel("Broken", lambda x: x[5])
    graph = GraphBuilder()
    with pytest.raises(EngineError, match=r"cannot prepare node 0 \(Broken"):
        numpy_session(graph.model(graph.op("Broken", [graph.constant(X)])))


def test_stripped_weights_are_named():
    graph = GraphBuilder()
    model = graph.model(graph.op(Op.ADD, [graph.input([2]), graph.tensor([2], name="bias")]))
    with pytest.raises(ModelError, match=r'node 0 .*"bias"'):
        numpy_session(model)


def test_required_bytes_counts_packed_weights_and_live_activations():
    graph = GraphBuilder()
    x, weights = graph.input([1, 100]), graph.constant(np.ones((10, 100), np.float32))
    model = graph.model(graph.op(Op.FULLY_CONNECTED, [x, weights, None], [1, 10]))
    assert required_bytes(binding_of(model)) == 4 * (1000 + 100 + 10)


def test_a_loop_that_keeps_growing_is_stopped(monkeypatch):
    session = numpy_session(counted_loop(lambda body, x: body.op(Op.CONCATENATION, [x, x], [4])))
    monkeypatch.setattr("delegatebench.kernels.allocation.available_bytes", lambda: 20_000_000)
    with pytest.raises(MemoryLimitError, match="CONCATENATION"):
        session.run([np.int32(23), X])


def test_a_model_that_would_exhaust_memory_is_refused():
    with pytest.raises(MemoryLimitError, match="needs about"):
        numpy_session(chain(Op.NEG, shape=(2**24, 2**24)))


def blas_threads():
    return {library["num_threads"] for library in ThreadpoolController().select(user_api="blas").info()}


@pytest.mark.skipif(not blas_threads(), reason="threadpoolctl cannot control this BLAS")
@pytest.mark.parametrize(("host", "threads"), [(2, 1), (1, 2)])
def test_threads_bind_only_during_a_call(custom_kernel, host, threads):
    seen = []
    custom_kernel("Peek", lambda x: seen.append(blas_threads()) or x)
    with threadpool_limits(host, "blas"):
        numpy_session(chain("Peek"), threads=threads).run([X])
        assert (seen, blas_threads()) == ([{threads}], {host})


def test_replay_gives_every_computed_tensor():
    values = engine_of(chain(Op.NEG, Op.ABS)).replay([X], {})
    assert {index: value.tolist() for index, value in values.items()} == {1: [1, -2], 2: [1, 2]}


def test_replay_feeds_observed_values_but_returns_ours():
    observed = {1: np.float32([-5, 6]), 3: np.float32([0, 0])}
    values = engine_of(chain(Op.NEG, Op.ABS, Op.NEG)).replay([X], observed)
    assert [values[index].tolist() for index in (1, 2, 3)] == [[1, -2], [5, 6], [-5, -6]]


def test_profile_omits_folded_nodes_and_leaves_the_engine_usable():
    graph = GraphBuilder()
    offset = graph.op(Op.NEG, [graph.constant(X)])
    engine = engine_of(graph.model(graph.op(Op.ABS, [graph.op(Op.SUB, [graph.input([2]), offset])])))
    rows = engine.profile([X], runs=3)
    assert [(row.nodes, row.op, row.backend) for row in rows] == [((1,), "SUB", "cpu"), ((2,), "ABS", "cpu")]
    engine.invoke()
    assert engine.outputs()[0].tolist() == [2, 4]


def test_profile_charges_a_loops_body_to_its_own_nodes(custom_kernel, monkeypatch):
    clock = [0]

    def heavy(x):
        clock[0] += 1_000_000
        return x

    custom_kernel("Heavy", heavy)
    monkeypatch.setattr("delegatebench.engines.numpy.profiler.perf_counter_ns", lambda: clock[0])
    engine = engine_of(counted_loop(lambda body, x: body.op("Heavy", [x])))
    rows = engine.profile([np.array(4, np.int32), X], runs=3)
    expected = [(0, "WHILE", 0), (1, "GREATER", 0), (2, "SUB", 0), (2, "Heavy", 4)]
    assert [(row.subgraph, row.op, row.ms) for row in rows] == expected
