"""TFLite Micro's interpreter, as its Python package builds it: reference kernels, in one arena."""

from collections.abc import Sequence
from typing import Any

from delegatebench.runtime.chatter import Chatter
from delegatebench.runtime.jobs import TFLITE_MICRO, Array, Call
from delegatebench.runtime.packages import interpreter_module
from delegatebench.runtime.runner import RealRunner, RuntimeFailure


def interpreter_for(model: bytes, arena_bytes: int) -> Any:
    """Raises RuntimeError if it does not load, with the cause on stderr. Some models end the process."""
    return interpreter_module(TFLITE_MICRO).Interpreter.from_bytes(model, arena_size=arena_bytes)


class MicroRunner(RealRunner):
    """It runs subgraph 0 whole, so there is no plan to observe."""

    def __init__(self, model: bytes, arena_bytes: int) -> None:
        self.chatter = Chatter()
        self._output_count = 0
        self._interpreter = self._doing("load", interpreter_for, model, arena_bytes)

    def enter(self, call: Call) -> None:
        self._output_count = len(call["outputs"])

    def set_inputs(self, inputs: Sequence[Array]) -> None:
        for position, value in enumerate(inputs):
            self._doing("feed", self._interpreter.set_input, value, position)

    def invoke(self) -> None:
        self._doing("run", self._interpreter.invoke)

    def outputs(self) -> list[Array]:
        return [self.lend_output(position) for position in range(self._output_count)]

    def lend_output(self, position: int) -> Array:
        value: Array = self._doing("read an output of", self._interpreter.get_output, position)
        return value

    def close(self) -> None:
        del self._interpreter

    def _doing(self, what: str, step: Any, *arguments: object) -> Any:
        self.chatter.text = ""
        try:
            with self.chatter.captured():
                return step(*arguments)
        except (RuntimeError, ValueError) as cause:
            raise RuntimeFailure(
                doing=what, said=self.chatter.text or str(cause), plans=[], tensor=None
            ) from None
