"""The lines that say that a model did not load or run, why, and what to do about it."""

import re
from collections import deque

# Java's interpreter keeps the runtime's errors out of logcat, and puts them into its exception.
EXCEPTION = re.compile(
    r"Internal error: (?:Failed to apply delegate|Error applying delegate|Cannot create interpreter|"
    r"Unexpected failure when preparing tensor allocations|Failed to run on the given Interpreter)[:.] ?|"
    r"\bLiteRt\w{0,20}Exception: "
)
CRASH = re.compile(r"^Fatal signal \d|^FATAL EXCEPTION\b")  # The process that dies logs these itself.
NEEDS_STATIC_SHAPES = "delegate that only supports static-sized tensors"
# The runtime goes on without its default delegate, and keeps those that were applied before.
DEFAULT_IGNORED = re.compile(
    r"Ignoring failed application of the default|"
    r"Failed to apply the default TensorFlow Lite delegate indexed at \d{1,9} because of incompatibility"
)
OPENGL_FALLBACK = "Falling back to OpenGL"
MANIFEST_STEP = (
    "An app that targets Android 12 or later finds OpenCL only if its manifest has "
    '<uses-native-library android:name="libOpenCL.so" android:required="false"/> inside <application>.'
)
LIBRARIES_STEP = "Check that the device has that hardware, and the libraries that the delegate needs."

_NOT_PREPARED = re.compile(
    r"failed to prepare|Restored original execution plan|Failed to (?:create compiled|compile) model|"
    r"Failed to apply (?:[\w-]{1,30} )?delegate[.:]|Error applying delegate|Cannot create interpreter|"
    r"Failed to allocate tensors|when preparing tensor allocations|Some ops are not accelerated|"
    r"Failed to create a dispatch delegate kernel|all previously applied delegates are reverted|"
    r"(?:Failed to apply|after applying) the default TensorFlow Lite delegate indexed at \d{1,9}\."
)
_NOT_RUN = re.compile(
    r"Benchmarking failed|failed to invoke|Run failed: |Disallowed CPU fallback|"
    r"Failed to invoke the compiled model|Failed to run model"
)
_DELEGATE_FAILED = re.compile(r"TfLite\w{1,40} (?P<stage>Init|Prepare|Invoke): ")
# benchmark_model's log has timings to show whether it got through. An app's has only these.
_ENDS_AN_APP = re.compile(
    rf"{CRASH.pattern}|Segmentation fault|Illegal instruction|Bus error|^Aborted\b|^Killed\b"
)
NO_HEXAGON = "Hexagon Delegate is not supported"
_PLUGINS_APPLIED = re.compile(r"\b(\d{1,9}) compiler plugins were applied")
_PLUGIN_FAILED = "Plugin errs: "
_DELEGATES_REASON = re.compile(
    r"TfLite\w{1,40} (?:Init|Prepare|Invoke): (?!delegate is not initialized).+|failed to delegate .+"
)
_COMPLAINT = re.compile(
    r"error|fail|\b(?:can)?not\b|n't\b|unresolved|unsupported|only supports", re.IGNORECASE
)
_FOLLOW_ON = re.compile(r"delegate is not initialized|Following operations are not supported")
# These explain a log that ends early. After the timings, they take nothing from them.
_LAST_WORDS = re.compile(
    r"Failed to (?:load|mmap|construct|initialize)|Could not open|Encountered unresolved|Didn't find op|"
    r"Segmentation fault|Fatal signal|^Aborted|^Killed"
)
_PREFIX = re.compile(r"(?:(?:ERROR|WARN\w*|INFO): |[IWEF]\d{4} [^\]]{1,100}\] |\[[\w./]{1,200}:\d{1,9}\] )*")
_NO_OPENCL = re.compile(r"OpenCL library|libOpenCL|Failed to load OpenCL")
_GPU_ALONE_STEP = (
    "An app that asks for the GPU alone cannot load a model of which a node is left. "
    "Ask for the CPU too, or get every node delegated with `delegatebench fix`."
)
_STEPS = (
    (_NO_OPENCL, MANIFEST_STEP),
    (re.compile("Some ops are not accelerated"), _GPU_ALONE_STEP),
    (
        re.compile("static-sized"),
        "`delegatebench coverage` names the node whose shape is found only as it runs.",
    ),
    (
        re.compile("Encountered unresolved|Didn't find op|Select TensorFlow op"),
        "`delegatebench inspect` shows the custom ops and the runtime version that the model needs.",
    ),
    (re.compile("No adapters found"), "Install the device's Vulkan driver."),
    (re.compile("Dispatch"), "Check that the app has the vendor's dispatch library for this SoC."),
    (re.compile(NO_HEXAGON), LIBRARIES_STEP),
    (re.compile(_PLUGIN_FAILED), "Check that the plugin and the vendor's SDK are those for this SoC."),
)
_LAST_STEP = "`delegatebench coverage` with this config names the nodes that are known to fail there."


def is_failure(line: str) -> bool:
    patterns = (EXCEPTION, _NOT_PREPARED, _NOT_RUN, _DELEGATE_FAILED)
    return _PLUGIN_FAILED in line or any(pattern.search(line) for pattern in patterns)


def is_refusal(line: str) -> bool:
    """Whether a delegate would not take on a model, which it says before it replaces any node."""
    return NEEDS_STATIC_SHAPES in line or NO_HEXAGON in line


def is_crash(line: str) -> bool:
    return bool(_ENDS_AN_APP.search(line))


def _said(line: str) -> str:
    return _PREFIX.sub("", line, 1)[:200].strip()


def lacks_opencl(said: str) -> bool:
    return bool(_NO_OPENCL.search(said))


class Failures:
    """Runs that work log errors too, so a complaint counts only as the reason for a failure that follows."""

    def __init__(self) -> None:
        self.is_unprepared = False
        self.opengl_fallback: str | None = None  # Why OpenCL was given up.
        self._exception: str | None = None
        self._verdict: str | None = None
        self._reason: str | None = None
        self._setback: str | None = None  # A failure by itself, though a verdict may follow and say more.
        self._crash: str | None = None
        self._last_words: str | None = None
        self._complaints: deque[str] = deque(maxlen=2)
        self._has_plugin = False

    @property
    def has_failed(self) -> bool:
        return bool(self._exception or self._verdict or self._setback)

    @property
    def has_crashed(self) -> bool:
        return bool(self._crash)

    def note_unprepared(self, line: str) -> None:
        """For a line that is a failure only after what the delegates have said."""
        self.is_unprepared, self._setback = True, self._setback or _said(line)

    def note_progress(self) -> None:
        """What was said before has not stopped it."""
        if not self._verdict:
            self._complaints.clear()

    def read(self, line: str) -> None:
        self.is_unprepared |= bool(_NOT_PREPARED.search(line))
        if thrown := EXCEPTION.search(line):
            self._exception, line = self._exception or thrown[0].strip(": "), line[thrown.end() :]
        said = _said(line)
        if failed := _DELEGATE_FAILED.search(line):
            self.is_unprepared |= failed["stage"] != "Invoke"
            self._setback = self._setback or said[max(0, said.find(failed[0])) :]
        if found := _PLUGINS_APPLIED.search(line):
            self._has_plugin = int(found[1]) > 0
        elif _PLUGIN_FAILED in line:
            if not self._has_plugin:  # The runtime goes on, with the whole model on the CPU.
                self.is_unprepared, self._verdict = True, self._verdict or said
        elif OPENGL_FALLBACK in line:
            self.opengl_fallback = self._complaints[-1] if self._complaints else ""
            self._complaints.clear()
        elif found := _DELEGATES_REASON.search(said):
            self._reason = self._reason or found[0]
        elif is_crash(line):
            self._crash = self._crash or said
        elif is_failure(line) and not failed:
            self._verdict = self._verdict or said
        elif not self._verdict and _COMPLAINT.search(line) and not _FOLLOW_ON.search(line):
            self._complaints.append(said)
        if _LAST_WORDS.search(line):
            self._last_words = said

    def explained(self, *, leaves_gpu_nodes: bool, is_app: bool) -> str | None:
        """What the log says went wrong, with the next step."""
        if not self.has_failed:
            if is_app:
                return self._crash and f"the app crashed on the device: {self._crash}"
            return self._last_words and f"the benchmark failed on the device: {self._last_words}"
        reasons = [self._reason] if self._reason else list(self._complaints)
        lines = dict.fromkeys(filter(None, [*reasons, self._verdict or self._exception or self._setback]))
        said = " ".join(f"{line.rstrip('.!')}." for line in lines)
        if not self.is_unprepared:
            return f"the model failed to run on the device: {said}"
        steps = [step for pattern, step in _STEPS if pattern.search(f"{said} {self.opengl_fallback}")]
        if leaves_gpu_nodes and not reasons and re.search("compiled? model", said):
            steps.append(_GPU_ALONE_STEP)  # The runtime's own words for that do not reach the log.
        step = steps[0] if steps else _LAST_STEP
        return f"the model could not be prepared on the device, so nothing is delegated: {said} {step}"
