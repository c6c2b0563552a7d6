import subprocess
import sys
import time

import numpy as np
import pytest

import delegatebench as db
from delegatebench.engines.litert import gpu_log
from delegatebench.errors import EngineError
from delegatebench.model import DType, Op, Signature
from delegatebench.model.builder import GraphBuilder, assemble
from delegatebench.targets.accelerator import why_no_hardware
from tests.support.runtimes import ROOT, dense, notices, real_engine, run, software_vulkan_driver, steps


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", software_vulkan_driver())
    why_no_hardware.cache_clear()
    return lambda model, **config: real_engine(model, "gpu", **config)


def with_a_refused_node():
    graph = GraphBuilder()
    x = graph.input((1, 1, 1, 4))
    squeezed = graph.op(
        Op.SQUEEZE, [graph.op(Op.ABS, [graph.op(Op.ADD, [x, x])])], [4], squeeze_dims=(0, 1, 2)
    )
    return graph.model(graph.op(Op.NEG, [squeezed]))


@pytest.mark.parametrize(
    ("fallback", "rest"), [("xnnpack", [("cpu", [2]), ("xnnpack", [3])]), ("cpu", [("cpu", [2, 3])])]
)
def test_placement_reasons_and_adapter(gpu, fallback, rest):
    engine = gpu(with_a_refused_node(), fallback=fallback)
    assert run(engine, np.float32([[[[1, -2, 3, 4]]]]))[0].tolist() == [-2, -4, -6, -8]
    assert steps(engine) == [("gpu", [0, 1]), *rest]
    refused = engine.placement().subgraphs[0].nodes[2]
    assert refused.status == "unsupported"
    assert [reason.rule for reason in refused.reasons] == ["gpu.op"]
    assert "SQUEEZE: Operation is not supported" in engine.refusals()[0, 2][0].message
    assert "llvmpipe" in engine.adapter
    assert list(notices(engine)) == ["software_adapter"]


@pytest.mark.option("gpu.precision")
@pytest.mark.parametrize("precision", ["default", "fp16", "fp32", "fp16_with_fp32_accum"])
def test_precision(gpu, precision):
    model, value, expected = dense()
    engine = gpu(model, options={"precision": precision})
    error = np.abs(run(engine, value)[0] - expected).max()
    config = engine.binding.config
    assert error < 0.2
    assert (error > 1e-4) == (precision != "fp32") == config.delegate.numerics(model, config.options).fp16


@pytest.mark.option("gpu.wait_type")
@pytest.mark.parametrize("wait_type", ["passive", "active", "do_not_wait"])
def test_wait_type_decides_whether_the_run_or_the_read_waits(gpu, wait_type):
    graph = GraphBuilder()
    weights = graph.constant(np.zeros((64, 3, 3, 64), np.float32))
    inputs = [graph.input((1, 48, 48, 64)), weights, graph.constant(np.zeros(64, np.float32))]
    engine = gpu(
        graph.model(graph.op(Op.CONV_2D, inputs, stride_h=1, stride_w=1)), options={"wait_type": wait_type}
    )
    run(engine, np.ones(inputs[0].shape, np.float32))
    shares = []
    for _ in range(5):
        start = time.perf_counter()
        engine.link.service.runner.buffers().run()
        queued = time.perf_counter()
        engine.link.service.runner.buffers().outputs[0].read()
        shares.append((queued - start) / (time.perf_counter() - start))
    assert (np.median(shares) > 0.5) == (wait_type != "do_not_wait")


def test_signatures_order_and_new_shapes(gpu):
    other, graph = GraphBuilder(), GraphBuilder()
    inputs = [graph.input((1, 4)) for _ in range(11)]
    results = graph.op(Op.SUB, [inputs[2], inputs[10]]), graph.op(Op.ADD, inputs[:2])
    subgraphs = [
        other.subgraph(other.op(Op.ABS, [other.input([1])])),
        graph.subgraph(*results[::-1], index=1),
    ]
    signature = Signature("second", 1, {f"in{20 - n}": n for n in range(11)}, {"a": 11, "b": 12})
    engine = gpu(assemble(subgraphs, [signature]), signature="second")
    for shape in [(1, 4), (1, 8)]:
        outputs = run(engine, *(np.full(shape, n, np.float32) for n in range(11)))
        assert [output.tolist() for output in outputs] == [np.full(shape, n).tolist() for n in (1, -8)]
    assert steps(engine, 1) == [("gpu", [0, 1])]


def test_run_time_shapes_name_their_node(gpu):
    graph = GraphBuilder()
    reshaped = graph.op(Op.RESHAPE, [graph.input([4]), graph.input([2], DType.INT32)], [2, 2])
    with pytest.raises(EngineError, match=r"fixed shapes, and node 0 \(RESHAPE"):
        gpu(graph.model(graph.op(Op.ABS, [reshaped])))


def test_the_profile_has_the_partition_as_one_row(gpu):
    rows = gpu(with_a_refused_node(), profile=True).profile([np.ones((1, 1, 1, 4), np.float32)], 3)
    assert [(row.backend, row.nodes) for row in rows] == [("gpu", (0, 1)), ("cpu", (2,)), ("xnnpack", (3,))]


def test_a_whole_run_agrees(gpu):
    config = db.load_config({"backend": "gpu", "benchmark": {"runs": 2, "min_secs": 0}})
    report = db.benchmark(dense()[0], config).to_dict()
    (result,) = report["results"]
    emulated, real = result["measurements"]
    assert (result["placement"]["source"], real["placement"]["source"]) == ("predicted", "observed")
    assert emulated["agreement"]["ok"]
    assert real["agreement"]["ok"]
    assert "placement_mismatch" not in str(report["warnings"])


def test_a_logged_tensor_name_picks_its_node():
    graph = GraphBuilder()
    x = graph.input([4])
    model = graph.model(*(graph.op(Op.RESHAPE, [x], name=name) for name in ("stack", "h_stack")))
    log = (
        "ERROR: Following operations are not supported by GPU delegate:\n{}\n3 operations will run on the GPU"
    )
    reasons = gpu_log.refusals(log.format("RESHAPE: Too many dimensions. h_stack"), model)
    assert [len(reasons[0, node]) for node in (0, 1)] == [0, 1]
    assert all(gpu_log.refusals(log.format("RESHAPE: Unknown layout."), model).values())


def test_a_hardware_adapter_is_not_called_software():
    log = "Selected adapter: Arc A380, arch=gen-12, vendor=intel, backend=Vulkan, adapterType=Discrete GPU"
    assert gpu_log.adapter(log) == gpu_log.Adapter("Arc A380, Vulkan", False)
    assert gpu_log.adapter("XNNPACK CPU accelerator registered.") is None


def test_prints_nothing_even_if_never_closed(gpu):
    code = "from tests.support.runtimes import *\n"
    code += "engine = real_engine(dense()[0], 'gpu')\nrun(engine, dense()[1])"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, check=True)
    assert done.stdout + done.stderr == b""
