"""What holds a prepared model in a worker."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from delegatebench.errors import EngineError
from delegatebench.runtime.chatter import Chatter
from delegatebench.runtime.jobs import Array, Call, Job
from delegatebench.runtime.observer import Observer

if TYPE_CHECKING:
    from delegatebench.runtime.operator_log import OperatorLog


class Runner(Protocol):
    def set_inputs(self, inputs: Sequence[Array]) -> None: ...

    def invoke(self) -> None: ...

    def outputs(self) -> list[Array]: ...

    def lend_output(self, position: int) -> Array:
        """The next inference may overwrite it."""

    def close(self) -> None: ...


class RuntimeFailure(EngineError):
    """The runtime's own words and its plan at the time. The host, which knows the model, explains them."""

    def __init__(self, **facts: Any) -> None:
        super().__init__("the runtime failed.")
        self.facts = facts


class RealRunner(ABC):
    """On a real runtime, whose execution plan it can read."""

    def __init__(self, job: Job) -> None:
        self.observer = Observer(job["subgraphs"], job["backend"])
        self.chatter = Chatter()
        self.init_ms = 0.0
        self.operator_log: OperatorLog | None = None

    @abstractmethod
    def enter(self, call: Call) -> None:
        """The inferences that follow run this signature."""

    @abstractmethod
    def set_inputs(self, inputs: Sequence[Array]) -> None: ...

    @abstractmethod
    def invoke(self) -> None: ...

    @abstractmethod
    def outputs(self) -> list[Array]: ...

    @abstractmethod
    def lend_output(self, position: int) -> Array: ...

    @abstractmethod
    def close(self) -> None: ...

    def state(self) -> dict[str, Any]:
        return {"init_ms": self.init_ms, "plans": self.observer.described(), "log": self.chatter.text}

    def failure(self, doing: str, cause: Exception, tensor: int | None = None) -> RuntimeFailure:
        """`tensor` is the output that could not be read."""
        said = "\n".join([*self.chatter.errors(), str(cause)])
        return RuntimeFailure(doing=doing, said=said, plans=self.observer.described(), tensor=tensor)
