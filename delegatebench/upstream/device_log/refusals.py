"""The lines in which a delegate says what it left behind, and why."""

import re

from delegatebench.model import Op
from delegatebench.results.device_log import LoggedRefusal

_OP = r"(?P<op>[A-Z][A-Z0-9_]{1,60}+)"
_GPU_HEADING = "operations are not supported by GPU delegate"
_GPU_ROW = re.compile(rf"\b(?:(?:CUSTOM|DELEGATE) (?P<custom>\S{{1,200}}?)|{_OP}):(?= |$)")
_LINES = {
    "NNAPI": [rf"Operator {_OP} \(v\d{{1,9}}\) refused by NNAPI delegate: ?(?P<reason>.*)"],
    "ArmNN": [
        rf"Operator {_OP} \[\d{{1,9}}\] is not supported by armnn_(?:opaque_)?delegate",
        rf"\b{_OP}: not supported by armnn:? ?(?P<reason>.*)",
    ],
    "Vx delegate": [r"Fallback unsupported op (?P<code>\d{1,9}) to TfLite"],
}
_PATTERNS = [(name, re.compile(pattern)) for name, patterns in _LINES.items() for pattern in patterns]
_OPS_BY_CODE = {int(op): op.name for op in Op}


class Refusals:
    def __init__(self) -> None:
        self._is_in_gpu_listing = False

    def read(self, line: str) -> tuple[str, LoggedRefusal] | None:
        """The delegate's name, and what it refused."""
        if _GPU_HEADING in line:
            self._is_in_gpu_listing = True
        elif "operations will run on" in line or "Replacing " in line:  # logcat may cut the list's own end.
            self._is_in_gpu_listing = False
        for name, pattern in _PATTERNS:
            if found := pattern.search(line):
                parts = found.groupdict()
                op = parts.get("op") or _OPS_BY_CODE.get(int(parts["code"]), f"op {parts['code']}")
                code = int(parts["code"]) if "code" in parts else None
                return name, LoggedRefusal(op=op, code=code, reason=parts.get("reason") or None)
        for found in _GPU_ROW.finditer(line) if self._is_in_gpu_listing else ():
            if found["custom"] or found["op"] in Op.__members__:
                reason = line[found.end() :].strip()
                return "GPU", LoggedRefusal(op=found["custom"] or found["op"], reason=reason or None)
        return None
