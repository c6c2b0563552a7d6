"""The engine on a libLiteRt that exports what Windows' does. The real XNNPACK is behind its C interface."""

import ctypes
import subprocess
import sys
from ctypes import CFUNCTYPE, c_char_p, c_int, c_uint, c_void_p

import pytest

import delegatebench as db
from delegatebench.engines.registry import why_unavailable
from delegatebench.runtime import c_api, linked
from delegatebench.runtime.symbols import REQUIRED_SYMBOLS, XNNPACK_SYMBOLS
from tests.support.runtimes import ROOT, arithmetic, assert_runs_arithmetic, real_engine, steps

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs gcc and XNNPACK's accelerator")


class WindowsLibrary:
    def __init__(self, real, interface):
        vars(self).update({name: getattr(real, name) for name in REQUIRED_SYMBOLS})
        vars(self).update({name: getattr(interface, name) for name in XNNPACK_SYMBOLS})


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """What reaches the C interface."""
    built, seen, destructors = tmp_path / "interface.so", [], {}
    source = ROOT / "tests/support/xnnpack_interface.c"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", built, source], check=True)
    real, interface = c_api.library(), ctypes.CDLL(str(built))

    @CFUNCTYPE(c_void_p, c_int, c_uint, c_char_p, c_int)
    def create(threads, flags, path, descriptor):
        seen.append((threads, flags, path, descriptor))
        with monkeypatch.context() as patch:
            patch.setattr(c_api, "library", lambda: real)
            settings = {"num_threads": threads, "flags": flags}
            pointer, destructors[pointer] = linked.linked_delegate("xnnpack", settings)
        return pointer

    @CFUNCTYPE(None, c_void_p)
    def delete(pointer):
        destructors.pop(pointer)()
        seen.append("deleted")

    for name, callback in (("on_create", create), ("on_delete", delete)):
        c_void_p.in_dll(interface, name).value = ctypes.cast(callback, c_void_p).value
    windows = WindowsLibrary(real, interface)
    monkeypatch.setattr(c_api, "library", lambda: windows)
    yield seen


def test_xnnpack_runs_with_its_options(calls):
    engine = real_engine(arithmetic(), "xnnpack", "litert", threads=2, options={"flags": 1})
    assert_runs_arithmetic(engine)
    assert steps(engine) == [("xnnpack", [0, 1, 2]), ("cpu", [3]), ("xnnpack", [4])]
    engine.close()
    assert calls == [(2, 1, None, -1), "deleted"]


def test_a_cache_path_arrives(calls):
    real_engine(arithmetic(), "xnnpack", "litert", options={"weight_cache_file_path": ":memory"}).close()
    assert calls == [(1, 3, b":memory", -1), "deleted"]


def test_ynnpack_is_unavailable_and_no_crash(calls):
    assert "does not link YNNPACK" in str(why_unavailable("litert", db.load_config("ynnpack")))
