import ast
import io
import json
import math
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.reader import read_bytes
from delegatebench.runtime import abi
from delegatebench.runtime.linked import SMALLEST_MODEL
from delegatebench.runtime.protocol import Message, ProtocolError, receive
from delegatebench.runtime.timing import Budget
from delegatebench.targets.bundle import sources
from delegatebench.targets.target import Target
from tests.support.board import wait_for
from tests.support.cli import cli, saved
from tests.support.faults import carried
from tests.support.field_cases import endless_loop
from tests.support.runtimes import arithmetic


def started(model, backend="xnnpack"):
    binding = Binding(model, db.load_config(backend))
    return Target().start("litert", binding.config), binding


def test_a_worker_runs_one_model_after_another_and_then_ends():
    worker, binding = started(arithmetic())
    x = np.arange(4, dtype=np.float32)
    with worker:
        for engine in ("litert", "numpy"):
            worker.open(engine, binding, [x])
            np.testing.assert_array_equal(worker.invoke().outputs[0], np.cumsum(2 * x * x) - x)
        assert len(worker.sample(Budget(3)).nanoseconds) == 3
    assert not psutil.pid_exists(worker.driver.pid)


def test_a_typed_error_keeps_its_type_and_its_fix():
    worker, binding = started(arithmetic(), "external")
    with worker, pytest.raises(db.EngineUnavailableError) as raised:
        worker.open("litert", binding, [])
    assert raised.value.fix == "Set options.library to its path."


def test_a_crash_is_a_typed_error():
    worker, _ = started(arithmetic())
    with worker, pytest.raises(db.EngineCrashError, match=r"the litert engine crashed \(Abort"):
        os.kill(worker.driver.pid, signal.SIGABRT)
        worker.import_engine("litert")


@pytest.mark.parametrize("dtype", [dtype for dtype in DType if dtype.numpy.kind != "O"])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_arrays_of_every_type_cross_unchanged(dtype, shape):
    array = np.arange(math.prod(shape)).reshape(shape).astype(dtype.numpy).T
    (received,) = carried(Message({}, [array])).arrays
    assert (received.dtype, received.shape, received.tobytes()) == (array.dtype, array.shape, array.tobytes())


def test_strings_cross_with_their_nul_bytes():
    strings = np.array([[b"a\0", b""], [b"\xff", b"word"]], dtype=object)
    fields, arrays = carried(Message({"path": "\udcff"}, [strings, strings[0, 0, ...]]))
    assert (fields, [array.tolist() for array in arrays]) == ({"path": "\udcff"}, [strings.tolist(), b"a\0"])


def test_nothing_is_pickled_and_only_the_targets_start_processes():
    sources = {path: path.read_text() for path in Path(db.__file__).parent.rglob("*.py")}
    assert not [
        path.name for path, text in sources.items() if re.search(r"import (pickle|multiprocessing)", text)
    ]
    assert {path.name for path, text in sources.items() if "Popen(" in text} == {"process.py", "session.py"}


def test_a_hang_is_exit_3_and_leaves_no_process(tmp_path):
    before = set(psutil.Process().children())
    result = cli("run", saved(endless_loop(), tmp_path), "--engine", "litert", "--timeout", "3", status=3)
    assert "no answer in 3 s" in result.stderr
    assert set(psutil.Process().children()) <= before


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_ending_the_command_ends_its_worker(tmp_path, sent, status):
    command = [
        sys.executable,
        "-m",
        "delegatebench",
        "run",
        saved(endless_loop(), tmp_path),
        "--engine",
        "litert",
    ]
    # A shell's background jobs ignore SIGINT, and a child would inherit that.
    parent = subprocess.Popen(
        command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )

    def looping():
        with suppress(psutil.NoSuchProcess):  # numpy's, which was started in case.
            return [child for child in psutil.Process(parent.pid).children() if child.cpu_times().user > 1.5]

    (worker,) = wait_for(looping)
    parent.send_signal(sent)
    assert b"Traceback" not in parent.communicate()[1]
    assert parent.returncode == status
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def test_a_real_engines_worker_imports_only_numpy_and_the_runtime():
    """Beside its own package, which a board is sent. What Windows and macOS add, they have."""
    package = Path(db.__file__).parent
    allowed = {*sys.stdlib_module_names, "numpy", "ai_edge_litert", "ml_dtypes"}
    only_off_linux = {("usage.py", "psutil"), ("cache_store.py", "filelock")}
    ours = {
        ".".join(("delegatebench", *path.relative_to(package).with_suffix("").parts)) for path in sources()
    }
    for path in sources():
        for node in ast.walk(ast.parse(path.read_text())):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom):
                is_top = node.module == "delegatebench"
                names = [f"{node.module}.{alias.name}" for alias in node.names] if is_top else [node.module]
            for name in names:
                is_ours = name in ours or f"{name}.__init__" in ours
                assert is_ours or name.partition(".")[0] in allowed or (path.name, name) in only_off_linux


def test_the_workers_own_copies_of_our_facts_are_right():
    (node,) = read_bytes(SMALLEST_MODEL, "smallest").subgraphs[0].nodes
    assert node.op is Op.ABS
    codes = Op.CUSTOM, Op.DELEGATE, Op.PLACEHOLDER_FOR_GREATER_OP_CODES
    assert codes == (abi.CUSTOM_OP, abi.DELEGATE_OP, abi.NO_SUCH_OP)


def framed(header):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + bytes(64)


@pytest.mark.parametrize(
    "data",
    [
        b"Welcome to your board!\n",
        framed([]),
        framed({"fields": {}, "arrays": [{"shape": [1], "dtype": "object", "bytes": 8}]}),
        framed({"fields": {}, "arrays": [{"shape": [9], "dtype": "int8", "bytes": 8}]}),
        framed({"fields": {}, "arrays": [{"shape": [2**40], "dtype": "int8", "bytes": 2**40}]}),
        framed({"fields": {}, "arrays": [{"shape": [2], "string_lengths": [8, -8], "bytes": 8}]}),
    ],
)
def test_a_reply_that_is_no_message_is_refused_before_it_is_allocated(data):
    with pytest.raises(ProtocolError):
        receive(io.BytesIO(data), max_array_bytes=1000)


@pytest.mark.parametrize("engine", ["numpy", "litert"])
def test_a_large_edited_model_is_sent_in_pieces(monkeypatch, engine):
    monkeypatch.setattr("delegatebench.engines.link.MAX_MESSAGE_BYTES", 0)
    graph = GraphBuilder()
    x = graph.input([2])
    model = graph.model(graph.op(Op.ADD, [x, graph.constant([1.0, 2.0])]))
    config = db.load_config("xnnpack")
    with Target().start(engine, config) as worker:
        for _ in range(2):
            worker.open(engine, Binding(model, config), [np.float32([10, 20])])
            assert worker.invoke().outputs[0].tolist() == [11, 22]


@pytest.mark.parametrize("dtype", [",loat32", "f4,f4", "object"])
def test_a_reply_names_only_plain_types(dtype):
    header = json.dumps({"fields": {}, "arrays": [{"shape": [1], "dtype": dtype, "bytes": 8}]}).encode()
    with pytest.raises(ProtocolError):
        receive(io.BytesIO(len(header).to_bytes(8, "little") + header + bytes(8)))
