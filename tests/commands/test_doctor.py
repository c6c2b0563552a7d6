import sys

import pytest

from delegatebench.backends.registry import backend_names
from delegatebench.commands import doctor


@pytest.mark.skipif(sys.platform != "linux", reason="hides the GPU through Vulkan's loader")
def test_says_what_works_and_what_to_do(monkeypatch, tmp_path):
    monkeypatch.setenv("VK_ICD_FILENAMES", str(tmp_path / "no-driver.json"))
    findings = {(finding.backend, finding.engine): finding for finding in doctor.diagnose()}
    assert {backend for backend, _ in findings} == set(backend_names())
    assert findings["xnnpack", "litert"].works
    assert "ai-edge-litert" in findings["xnnpack", "litert"].detail
    assert "emulating" in findings["hexagon", "numpy"].detail
    assert "install-software-vulkan" in findings["gpu", "litert"].fix
    assert "options.library" in findings["external", "litert"].fix
    assert all(finding.works != bool(finding.fix) for finding in findings.values())


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell script")
def test_a_crash_is_a_finding(monkeypatch, tmp_path):
    (python := tmp_path / "python").write_text("#!/bin/sh\nkill -ILL $$\n")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    finding = next(f for f in doctor.diagnose() if (f.backend, f.engine) == ("cpu", "litert"))
    assert not finding.works
    assert "Illegal instruction" in finding.detail
