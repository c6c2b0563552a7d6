import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from delegatebench.errors import EngineError
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support.runtimes import ROOT, dense, notices, real_engine, run

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# Prepares models 0 and 1 in turn on one path, once every process is ready.
RACER = """
import sys
from tests.engines.litert.test_weight_cache import checked
checked(0)
print(flush=True)
sys.stdin.read()
for turn in range(6):
    assert checked((int(sys.argv[2]) + turn) % 2, weight_cache_file_path=sys.argv[1]).cache
"""
# Dies when XNNPACK has written the weights, before the store can publish them.
VICTIM = """
import os, signal, sys
from delegatebench.runtime.interpreter import InterpreterRunner
from tests.engines.litert.test_weight_cache import checked
load = InterpreterRunner.load
InterpreterRunner.load = lambda *arguments: (load(*arguments), os.kill(os.getpid(), signal.SIGKILL))
checked(1, weight_cache_file_path=sys.argv[1])
"""


def prepared(seed, **options):
    return real_engine(dense(seed)[0], options=options)


def checked(seed, **options):
    """An engine for one of several like models, which has given that model's own outputs."""
    model, value, expected = dense(seed)
    engine = real_engine(model, options=options)
    np.testing.assert_allclose(run(engine, value)[0], expected, atol=1e-4)
    return engine


def statuses(seeds, **options):
    return [checked(seed, **options).cache.status for seed in seeds]


@pytest.fixture
def path(tmp_path):
    return tmp_path / 'odd "name"\n.cache'


@pytest.mark.option("xnnpack.weight_cache_file_path")
def test_models_take_turns_on_one_path(path):
    assert statuses([0, 0, 1, 1, 0], weight_cache_file_path=path) == [
        "miss",
        "hit",
        "rebuilt",
        "hit",
        "rebuilt",
    ]
    engine = checked(0, weight_cache_file_path=path)
    assert engine.init_ms == engine.cache.warm_init_ms
    assert engine.cache.cold_init_ms > 0
    assert path.stat().st_size > 64 * 64 * 4


@linux_only
def test_xnnpack_really_maps_the_file(tmp_path):
    engine = checked(0, weight_cache_file_path=tmp_path / "mapped")
    assert str(tmp_path / "mapped") in Path("/proc/self/maps").read_text()
    engine.close()
    assert str(tmp_path / "mapped") not in Path("/proc/self/maps").read_text()


def test_a_running_session_survives_a_rebuild(path):
    first = checked(0, weight_cache_file_path=path)
    checked(1, weight_cache_file_path=path)
    _, value, expected = dense(0)
    np.testing.assert_allclose(run(first, value)[0], expected, atol=1e-4)


def test_eight_processes_at_once(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    racers = [
        subprocess.Popen([sys.executable, "-c", RACER, path, str(n)], cwd=ROOT, **pipes) for n in range(8)
    ]
    for racer in racers:
        with racer.stdout:
            racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
    assert [racer.wait(120) for racer in racers] == [0] * 8


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_kill_during_the_build(path):
    checked(0, weight_cache_file_path=path)
    assert subprocess.run([sys.executable, "-c", VICTIM, path], cwd=ROOT).returncode == -signal.SIGKILL
    assert list(path.parent.glob("*.partial"))
    assert statuses([0, 1], weight_cache_file_path=path) == ["hit", "rebuilt"]
    assert not list(path.parent.glob("*.partial"))


def test_damage_to_the_weights(path):
    checked(0, weight_cache_file_path=path)
    with path.open("r+b") as file:
        file.seek(4000)
        file.write(b"\x7f" * 64)
    assert statuses([0, 0], weight_cache_file_path=path) == ["rebuilt", "hit"]


def test_a_change_of_flags(path):
    checked(0, weight_cache_file_path=path)
    assert statuses([0, 0], weight_cache_file_path=path, flags=0x203) == ["rebuilt", "hit"]


def test_fp16_runs_uncached_rather_than_abort(path):
    try:
        engine = prepared(0, weight_cache_file_path=path, flags=7)
    except EngineError:
        pytest.skip("XNNPACK has no fp16 on this processor")
    assert "force_fp16" in notices(engine)["cache_unusable"]
    assert engine.cache is None


@pytest.mark.parametrize("second_scale", [0.5, 0.125])
def test_weights_shared_across_scales_run_uncached(path, second_scale):
    graph = GraphBuilder()
    x = graph.input([1, 4], DType.INT8, Quantization.of(0.5))
    weights = graph.constant(np.ones((4, 4), np.int8), quantization=Quantization.of([0.25] * 4))
    results = [
        graph.op(Op.FULLY_CONNECTED, [x, weights, None], quantization=Quantization.of(scale), version=6)
        for scale in (0.5, second_scale)
    ]
    engine = real_engine(graph.model(*results), options={"weight_cache_file_path": path})
    assert [out[0, 0] for out in run(engine, np.full((1, 4), 8, np.int8))] == [8, 4 / second_scale]
    assert (engine.cache is not None) == (second_scale == 0.5)
    assert engine.cache or "share weights" in notices(engine)["cache_unusable"]


def test_someone_elses_file_is_left_alone(path):
    path.write_text("my notes")
    engine = checked(0, weight_cache_file_path=path)
    assert "did not write" in notices(engine)["cache_unusable"]
    assert (engine.cache, path.read_text()) == (None, "my notes")


@linux_only
def test_in_memory():
    engine = checked(0, weight_cache_file_path=":memory")
    assert "XNNPack in-memory weight cache" in Path("/proc/self/maps").read_text()
    assert (engine.cache.status, engine.cache.path) == ("miss", None)


@pytest.mark.option("xnnpack.weight_cache_file_descriptor")
def test_a_descriptor_overrides_the_path(path, tmp_path):
    with open(tmp_path / "by-descriptor", "w+b") as file:
        options = {"weight_cache_file_descriptor": file.fileno(), "weight_cache_file_path": path}
        assert statuses([0, 0, 1], **options) == ["miss", "hit", "rebuilt"]
        assert os.fstat(file.fileno()).st_size
    assert not path.exists()


@pytest.mark.option("xnnpack.weight_cache_provider")
def test_a_provider_keeps_its_first_file(path, tmp_path):
    assert "has no file" in notices(checked(0, weight_cache_provider="p"))["cache_unusable"]
    first = checked(0, weight_cache_provider="p", weight_cache_file_path=path)
    second = checked(0, weight_cache_provider="p", weight_cache_file_path=tmp_path / "other")
    assert (first.cache.status, second.cache.status, second.cache.path) == ("miss", "hit", str(path))
    assert "option_overridden" in notices(second)
    assert not (tmp_path / "other").exists()


@pytest.mark.option("xnnpack.weights_cache")
def test_a_shared_cache_overrides_the_rest_and_ends_with_its_sessions(path):
    options = {"weights_cache": "shared", "weight_cache_file_path": path, "weight_cache_provider": "q"}
    engines = [prepared(seed, **options) for seed in (0, 1, 0)]
    assert [engine.cache.status for engine in engines] == ["miss", "miss", "hit"]
    assert statuses([1, 0], **options) == ["hit", "hit"]
    assert not path.exists()
    for engine in engines:
        engine.close()
    assert prepared(0, **options).cache.status == "miss"


@pytest.mark.option("xnnpack.weights_cache_finalize")
def test_finalizing():
    soft = checked(0, weights_cache="soft")
    assert checked(0, weights_cache="soft").cache.status == "hit"
    with pytest.raises(EngineError, match="no new weights"):
        prepared(1, weights_cache="soft")
    hard = checked(0, weights_cache="hard", weights_cache_finalize="hard")
    with pytest.raises(EngineError, match="no new session"):
        prepared(0, weights_cache="hard")
    soft.close()
    hard.close()


@linux_only
@pytest.mark.option("xnnpack.weight_cache_lock_memory")
def test_locks_the_pages_until_closed(path):
    def locked_kb():
        return int(Path("/proc/self/status").read_text().split("VmLck:")[1].split()[0])

    before = locked_kb()
    engine = checked(0, weight_cache_file_path=path, weight_cache_lock_memory=True)
    assert locked_kb() - before >= path.stat().st_size / 1024
    engine.close()
    assert locked_kb() == before
