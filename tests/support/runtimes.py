"""Driving the engines on real runtimes, and the delegates that they load."""

import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.engines.registry import create_engine
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder

ROOT = Path(__file__).parents[2]


def real_engine(model, backend="xnnpack", engine="litert", *, profile=False, allow_library=False, **config):
    binding = Binding(model, db.load_config({"backend": backend, **config}))
    return create_engine(engine, binding, allow_library=allow_library, profile=profile)


def run(engine, *inputs):
    engine.set_inputs(inputs)
    engine.invoke()
    return engine.outputs()


def steps(engine, subgraph=0):
    return [(part.backend, list(part.nodes)) for part in engine.placement().subgraphs[subgraph].partitions]


def notices(engine):
    return {notice.code: notice.message for notice in engine.notices}


def dense(seed=0, width=64):
    """The model, an input and the right output."""
    rng, graph = np.random.default_rng(seed), GraphBuilder()
    weights, value = rng.standard_normal((width, width), np.float32), np.ones((1, width), np.float32)
    result = graph.op(Op.FULLY_CONNECTED, [graph.input(value.shape), graph.constant(weights), None])
    return graph.model(result), value, value @ weights.T


def arithmetic():
    """cumsum(abs((x + x) * x)) - x; the test delegate takes the ends, and XNNPACK all but the CUMSUM."""
    graph = GraphBuilder()
    x = graph.input([4], shape_signature=(-1,))
    product = graph.op(Op.MUL, [graph.op(Op.ADD, [x, x]), x])
    total = graph.op(Op.CUMSUM, [graph.op(Op.ABS, [product]), graph.constant(0)])
    return graph.model(graph.op(Op.SUB, [total, x]))


def assert_runs_arithmetic(engine, size=4):
    x = np.arange(size, dtype=np.float32)
    np.testing.assert_array_equal(run(engine, x)[0], np.cumsum(2 * x * x) - x)


@cache
def _build_directory():
    return tempfile.TemporaryDirectory()


@cache
def delegate_library(abi):
    """Our test delegate, compiled for "external", "stable" or "no" ABI."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    library = Path(_build_directory().name, f"lib{abi}.so")
    source = Path(__file__).with_name("arithmetic_delegate.c")
    subprocess.run(["cc", "-shared", "-fPIC", f"-D{abi.upper()}_ABI", source, "-o", library], check=True)
    return library


def software_vulkan_driver():
    driver = next(ROOT.glob(".vulkan/env/share/vulkan/icd.d/lvp_icd.*.json"), None)
    return str(driver or pytest.skip("needs scripts/install-software-vulkan"))
