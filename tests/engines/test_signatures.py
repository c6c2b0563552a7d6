"""One engine holds the whole model: its signatures run in turn, and share their variables."""

import numpy as np
import pytest

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.targets.target import Target
from tests.support.runtimes import software_vulkan_driver
from tests.support.stateful import store_and_add

CALLS = [("add", 1, 8), ("store", 2, 2), ("add", 3, 5), ("add", 4, 9), ("store", 1, 1), ("add", 1, 2)]


@pytest.mark.parametrize("backend", ["cpu", "xnnpack"])
@pytest.mark.parametrize("engine", ["numpy", "litert"])
def test_a_session_runs_signatures_in_turn(engine, backend):
    with db.Session(store_and_add(), db.load_config(backend), engine) as session:
        for signature, given, expected in CALLS:
            (output,) = session.run({"x": np.float32([given, given])}, signature=signature)
            assert output.tolist() == [expected, expected]
        with pytest.raises(db.UsageError, match='Did you mean "store"'):
            session.run([np.float32([1, 1])], signature="stor")


@pytest.mark.parametrize("backend", ["xnnpack", "gpu"])
def test_a_worker_runs_signatures_in_turn(backend, monkeypatch):
    if backend == "gpu":
        monkeypatch.setenv("VK_ICD_FILENAMES", software_vulkan_driver())
    binding = Binding(store_and_add(), db.load_config(backend))
    with Target().start("litert", binding.config) as worker:
        worker.open("litert", binding, [])
        for signature, given, expected in CALLS:
            worker.feed([np.float32([given, given])], signature)
            assert worker.invoke().outputs[0].tolist() == [expected, expected]
