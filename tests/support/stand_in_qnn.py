"""Our runtime's own apply_plugin_main and Qualcomm plugin, with a stand-in for Qualcomm's libraries."""

import shutil
import subprocess
from pathlib import Path

import ai_edge_litert
import pytest

from delegatebench.backends.qualcomm.compiler.tool import LIBRARIES, PLUGINS, SDK, TOOL
from delegatebench.backends.sdk import PINS_FILE

PACKAGES = Path(ai_edge_litert.__file__).parent.parent
PLUGIN = f"{PLUGINS}/libLiteRtCompilerPlugin_Qualcomm.so"


def stand_in_files(scratch):
    """By their paths in the SDK's folder."""
    if not (shutil.which("cc") and (PACKAGES / PLUGIN).exists()):
        pytest.skip("it needs a C compiler, and a runtime that has Qualcomm's plugin")
    library = scratch / "stand_in.so"
    subprocess.run(["cc", "-shared", "-fPIC", Path(__file__).with_suffix(".c"), "-o", library], check=True)
    libraries = {f"{LIBRARIES[1]}/libQnn{name}.so": library for name in ("Htp", "Ir", "System")}
    return {TOOL: PACKAGES / TOOL, PLUGIN: PACKAGES / PLUGIN, **libraries}


def install_stand_in(sdks):
    home = sdks / SDK.name
    for name, source in stand_in_files(sdks).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, home / name)
    SDK.complete(home)
    (home / PINS_FILE).write_text(SDK.pins)
