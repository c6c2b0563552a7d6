import subprocess
import sys

import numpy as np
import psutil
import pytest

import delegatebench as db
from delegatebench.backends.xnnpack.options import Flag
from delegatebench.engines.registry import why_unavailable
from delegatebench.errors import EngineError, ModelError, UnsupportedOpError
from delegatebench.model import DType, Op, Quantization, Signature
from delegatebench.model.builder import GraphBuilder, assemble
from delegatebench.model.writer import save_model
from tests.support.runtimes import (
    ROOT,
    arithmetic,
    assert_runs_arithmetic,
    dense,
    notices,
    real_engine,
    run,
    steps,
)
from tests.support.stateful import counted_loop, delay_line

ON_XNNPACK = [("xnnpack", [0, 1, 2]), ("cpu", [3]), ("xnnpack", [4])]


@pytest.mark.parametrize(
    ("backend", "config", "expected"),
    [
        ("xnnpack", {}, ON_XNNPACK),
        ("cpu", {}, [("cpu", [0, 1, 2, 3, 4])]),
        ("cpu", {"fallback": "xnnpack"}, ON_XNNPACK),
    ],
)
def test_runs_and_observes(name, backend, config, expected):
    engine = real_engine(arithmetic(), backend, name, **config)
    assert_runs_arithmetic(engine)
    assert steps(engine) == expected
    assert engine.placement().source == "observed"
    assert not engine.notices


def test_resizes_by_config_and_by_input(name):
    engine = real_engine(arithmetic(), "xnnpack", name, inputs={"0": {"shape": [7]}})
    for size in (7, 2, 300, 7):
        assert_runs_arithmetic(engine, size)
        assert steps(engine) == ON_XNNPACK


def test_runs_the_chosen_signature(name):
    graphs = []
    for index, op in enumerate([Op.ABS, Op.NEG]):
        graph = GraphBuilder()
        graphs.append(graph.subgraph(graph.op(op, [graph.input([2])]), index=index))
    model = assemble(graphs, [Signature(key, n, {"x": 0}, {"y": 1}) for n, key in enumerate(["abs", "neg"])])
    engine = real_engine(model, "xnnpack", name, signature="neg", inputs={"x": {"shape": [3]}})
    assert run(engine, np.float32([1, -2, 3]))[0].tolist() == [-1, 2, -3]
    assert (engine.placement().subgraph, steps(engine, 1)) == (1, [("xnnpack", [0])])


def test_observes_called_subgraphs():
    engine = real_engine(counted_loop(lambda body, value: body.op(Op.ADD, [value, value])))
    assert run(engine, np.array(3, np.int32), np.float32([1, 2]))[0].tolist() == [8, 16]
    assert steps(engine, 0) == [("cpu", [0])]
    assert ("xnnpack", [1]) in steps(engine, 2)


def test_keeps_variables_and_never_reuses_outputs(name):
    engine = real_engine(delay_line(), "xnnpack", name)
    results = [run(engine, np.float32([n, n]))[0] for n in range(3)]
    assert [result.tolist() for result in results] == [[7, 7], [0, 0], [1, 1]]


def test_strings(name):
    graph = GraphBuilder()
    words, picks = graph.input([3], DType.STRING), graph.input([2], DType.INT32)
    engine = real_engine(graph.model(graph.op(Op.GATHER, [words, picks], [2])), "cpu", name)
    (picked,) = run(engine, np.array([b"a\0", b"bb", "é".encode()], object), np.int32([2, 0]))
    assert (picked.dtype, picked.tolist()) == (object, ["é".encode(), b"a\0"])


def test_an_empty_output():
    graph = GraphBuilder()
    engine = real_engine(
        graph.model(graph.op(Op.WHERE, [graph.input([3], DType.BOOL)], [1, 1], DType.INT64)), "cpu"
    )
    assert run(engine, np.zeros(3, bool))[0].shape == (0, 1)
    assert run(engine, np.array([False, True, True]))[0].tolist() == [[1], [2]]


@pytest.mark.parametrize("file", ["model.tflite", 'a "b" é.tflite', "not-utf8-\udcff.tflite"])
def test_runs_a_file(tmp_path, file):
    save_model(arithmetic(), tmp_path / file)
    assert_runs_arithmetic(real_engine(db.load_model(tmp_path / file)))


@pytest.mark.option("xnnpack.flags")
def test_flags_change_placement_and_numerics():
    graph = GraphBuilder()
    x = graph.input([4], DType.INT8, Quantization.of(0.5))
    quantized = graph.model(graph.op(Op.ADD, [x, x], version=2))
    assert steps(real_engine(quantized)) == [("xnnpack", [0])]
    engine = real_engine(quantized, options={"flags": ["qu8"]})
    assert steps(engine) == [("cpu", [0])]
    assert "those of cpu, not of xnnpack" in notices(engine)["nothing_delegated"]

    model, value, expected = dense()
    try:
        (half,) = run(real_engine(model, options={"flags": int(Flag.FORCE_FP16)}), value)
    except EngineError:
        pytest.skip("XNNPACK has no fp16 on this processor")
    assert np.array_equal(half, half.astype(np.float16))
    assert 1e-4 < np.abs(half - expected).max() < 0.2


def test_threads_start_and_end_with_the_engine():
    before = psutil.Process().num_threads()
    engine = real_engine(arithmetic(), threads=4)
    assert psutil.Process().num_threads() == before + 3
    engine.close()
    assert psutil.Process().num_threads() < before + 3


def test_names_every_unresolved_op(name):
    graph = GraphBuilder()
    value = graph.op("FlexErf", [graph.op("Mystery", [graph.op(Op.ABS, [graph.input([2])])], name="first")])
    with pytest.raises(UnsupportedOpError, match=r'node 1 \(Mystery "first"\), node 2 \(FlexErf') as caught:
        real_engine(graph.model(graph.op("Mystery", [value])), "xnnpack", name)
    assert "\n" not in str(caught.value)


def test_names_a_builtin_that_is_too_new(name):
    graph = GraphBuilder()
    with pytest.raises(UnsupportedOpError, match=r"ABS version 99, which node 0 \(ABS"):
        real_engine(graph.model(graph.op(Op.ABS, [graph.input([2])], version=99)), "cpu", name)


def test_names_the_node_that_xnnpack_claims_and_cannot_prepare():
    graph = GraphBuilder()
    value = graph.op(Op.CUMSUM, [graph.input([1] * 6 + [4]), graph.constant(0)])
    weights = graph.constant(np.ones((4, 4), np.float32))
    model = graph.model(graph.op(Op.FULLY_CONNECTED, [value, weights, None], keep_num_dims=True, name="head"))
    with pytest.raises(EngineError, match=r'node 1 \(FULLY_CONNECTED "head"\)'):
        real_engine(model)


def test_names_the_node_that_fails_to_run_and_recovers(name):
    graph = GraphBuilder()
    table = graph.op(Op.ABS, [graph.input([3])])
    model = graph.model(graph.op(Op.GATHER, [table, graph.input([1], DType.INT32)], [1], name="pick"))
    engine, values = real_engine(model, "xnnpack", name), np.float32([1, 2, -3])
    with pytest.raises(EngineError, match=r'cannot run node 1 \(GATHER "pick"\): .*out of bounds') as caught:
        run(engine, values, np.int32([9]))
    assert "\n" not in str(caught.value)
    assert run(engine, values, np.int32([2]))[0].tolist() == [3]


def test_names_a_failing_node_inside_a_loop():
    def out_of_bounds(body, value):
        return body.op(Op.GATHER, [value, body.constant([0, 5])], name="inner")

    with pytest.raises(EngineError, match=r'node 1 \(GATHER "inner"\) of subgraph 2'):
        run(real_engine(counted_loop(out_of_bounds), "cpu"), np.array(1, np.int32), np.float32([1, 2]))


def test_recovers_from_a_shape_that_does_not_fit():
    graph = GraphBuilder()
    x = graph.input([4])
    engine = real_engine(graph.model(graph.op(Op.RESHAPE, [x, graph.constant([2, 2])], [2, 2])), "cpu")
    with pytest.raises(EngineError, match=r"node 0 \(RESHAPE"):
        run(engine, np.ones(6, np.float32))
    assert run(engine, np.ones(4, np.float32))[0].shape == (2, 2)


def test_ynnpack_says_why_it_is_unavailable():
    assert "litert_enable_ynnpack" in why_unavailable("litert", db.load_config("ynnpack")).fix


def test_prints_nothing(name):
    code = "from tests.support.runtimes import *\n"
    code += f"engine = real_engine(arithmetic(), engine={name!r})\nassert_runs_arithmetic(engine)"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, check=True)
    assert done.stdout + done.stderr == b""


def test_a_configured_shape_that_does_not_fit_is_the_models_error():
    graph = GraphBuilder()
    model = graph.model(graph.op(Op.RESHAPE, [graph.input([4]), graph.constant([2, 2])], [2, 2]))
    with pytest.raises(ModelError, match=r"node 0 \(RESHAPE"):
        real_engine(model, inputs={"0": {"shape": [6]}})


def test_a_static_delegate_names_the_node_with_a_run_time_shape():
    graph = GraphBuilder()
    reshaped = graph.op(Op.RESHAPE, [graph.input([4]), graph.input([2], DType.INT32)], [2, 2])
    flags = int(Flag.DISABLE_SUBGRAPH_RESHAPING)
    with pytest.raises(EngineError, match=r"cannot apply xnnpack .* fixed shapes, and node 0 \(RESHAPE"):
        real_engine(graph.model(graph.op(Op.ABS, [reshaped])), options={"flags": flags})
