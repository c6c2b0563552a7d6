"""LiteRT's apply_plugin_main with Qualcomm's libraries: what is installed, and how it is run."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from delegatebench import codes
from delegatebench.backends import name_of
from delegatebench.backends.compiler_process import MODEL_FILE, Finished, run_compiler
from delegatebench.backends.options import OptionValues
from delegatebench.backends.sdk import Sdk, Wheel
from delegatebench.errors import EngineUnavailableError
from delegatebench.model import Model
from delegatebench.notices import Notice

from ..options import COMPILER_OPTIONS, DEFAULT_SOC, INT64_BIAS, SOC_MODEL
from .empty_library import empty_library
from .log import last_words

TITLE = "Qualcomm's compiler"
OUTPUT_FILE = "output.tflite"
TOOL = "ai_edge_litert/tools/apply_plugin_main"
PLUGINS = "ai_edge_litert/vendors/qualcomm/compiler"
LIBRARIES = ("placeholders", "onnxruntime_qnn")
_UNUSED_LIBRARIES = (
    "libQnnLpai.so",
    "libQnnSaver.so",
)  # The plugin links them, and imports nothing from them.


def _complete(home: Path) -> None:
    (home / LIBRARIES[0]).mkdir()
    for name in _UNUSED_LIBRARIES:
        (home / LIBRARIES[0] / name).write_bytes(empty_library())
    (home / TOOL).chmod(0o755)
    done = _run(home, home, ["--cmd=info", "--o=-"])
    if done.status or '< LiteRtCompilerPlugin > "Qualcomm"' not in done.stdout:
        raise EngineUnavailableError(
            f"nothing was installed, since the plugin does not load: {last_words(done)}."
        )


SDK = Sdk(
    name_of(__name__),
    "Qualcomm's AI Runtime",
    licence="Qualcomm's proprietary AI Stack License (Qualcomm_LICENSE.pdf in the wheel onnxruntime-qnn, "
    "whose own metadata says MIT)",
    terms=(
        "Downloading or using it counts as accepting the licence.",
        "You may use it to develop applications and to benchmark.",
        "You may not redistribute it on its own, or reverse engineer it.",
        "It has terms on indemnity and on non-assertion. Only its own text is binding.",
    ),
    # Later releases of either do not work with the other.
    wheels=(
        Wheel(
            "onnxruntime-qnn",
            "2.7.0",
            "manylinux_2_35_x86_64",
            "c56c01562b8534fe8980cfea4601408d950c065f8251fb862ce82101c52c9849",
        ),
        Wheel(
            "ai-edge-litert",
            "2.3.0",
            "manylinux_2_27_x86_64",
            "1f15078a6725d2357d9de9221664c29afa0545d807559c5f7199ce5e40b96b23",
        ),
    ),
    python="3.11",
    glibc=(2, 35),
    complete=_complete,
)


def installed_revision() -> str:
    if not SDK.is_installed:
        raise EngineUnavailableError(f"{SDK.title} is not installed.", fix=f"See: {SDK.install_command}")
    return SDK.revision


def idle_options(model: Model, options: OptionValues) -> Iterator[Notice]:
    changed = (each for each in (SOC_MODEL, *COMPILER_OPTIONS) if options[each.name] != each.default)
    if (names := [each.name for each in changed if each is not INT64_BIAS]) and not SDK.is_installed:
        yield Notice(
            codes.OPTION_UNUSED, f"These act only in the SDK, which is not installed: {', '.join(names)}."
        )


def soc_of(options: OptionValues) -> str:
    return str(options["soc_model"] or DEFAULT_SOC)


def run_tool(command: str, folder: Path, options: OptionValues, log_level: str) -> Finished:
    """From MODEL_FILE to OUTPUT_FILE in the folder."""
    arguments = [f"--cmd={command}", f"--model={MODEL_FILE}", f"--o={OUTPUT_FILE}", *_flags(options)]
    return _run(SDK.folder, folder, [*arguments, f"--qualcomm_log_level={log_level}"])


def _flags(options: OptionValues) -> Iterator[str]:
    yield from ("--soc_manufacturer=Qualcomm", f"--soc_model={soc_of(options)}")
    for option in COMPILER_OPTIONS:
        if options[option.name] != option.default:
            yield f"{option.upstream}={option.spelled(options[option.name])}"


def _run(home: Path, folder: Path, arguments: Sequence[str]) -> Finished:
    # The SDK logs to stdout and LiteRT to stderr. Only their order says which node a message is about.
    command = ["stdbuf", "-o0", os.fspath(home / TOOL), f"--libs={home / PLUGINS}", *arguments]
    libraries = os.pathsep.join(os.fspath(home / each) for each in LIBRARIES)
    return run_compiler(
        TITLE, command, folder, environment=os.environ | {"LD_LIBRARY_PATH": libraries}, one_log=True
    )
