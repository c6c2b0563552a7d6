"""A file is run in float32 and in fp16, whichever config it was fixed for. It must be no worse in any."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from delegatebench.backends.backend import DEFAULT_DELEGATE
from delegatebench.config.schema import Config
from delegatebench.errors import DelegateBenchError
from delegatebench.evaluate.bindings import reference_binding, without_caches
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.calls import Calls
from delegatebench.model import Array, DType, Model
from delegatebench.progress import announce
from delegatebench.targets.target import Target
from delegatebench.verify.agreement import may_drift, uses_fp16
from delegatebench.verify.criteria import REWRITE_IN_FP16, REWRITE_ON_ENGINE
from delegatebench.verify.worsening import how_worse

_SHARED = ("threads", "signature", "inputs", "context")
_FP16 = {"backend": DEFAULT_DELEGATE, "options": {"flags": ["qs8", "qu8", "force_fp16"]}}


class KnownCall(NamedTuple):
    name: str
    inputs: Sequence[Array]
    truth: Sequence[Array]  # The original's outputs on the reference.
    is_stress: bool = False


@dataclass
class EngineTrial:
    """One engine under one config, with the original as its subject."""

    subject: Subject
    samples: Sequence[Sequence[KnownCall]]  # Each run of them starts on a fresh model.

    @property
    def title(self) -> str:
        who = "numpy's emulation of " if self.subject.engine == "numpy" else ""
        precision = "fp16" if uses_fp16(self.subject.binding) else "float32"
        return f"{who}{self.subject.config.backend} in {precision}"

    @cached_property
    def before(self) -> Calls | None:
        """The original's outputs; None if it does not run here, and so has nothing to lose."""
        try:
            return self._outputs(self.subject.binding.model)
        except DelegateBenchError:
            return None

    def fault(self, model: Model, *, is_lossy: bool) -> str | None:
        if self.before is None:
            return None
        announce(f"Checking the rewritten model on {self.title}")
        try:
            after = self._outputs(model)
        except DelegateBenchError as error:
            return f"on {self.title}: {error}"
        binding = self.subject.binding
        # Correct engines round integers differently, and that grows. The check of each node judges those.
        drifts = is_lossy or may_drift(binding)
        for sample, old, new in zip(chain(*self.samples), self.before, after, strict=True):
            allowed = REWRITE_IN_FP16 if sample.is_stress or uses_fp16(binding) else REWRITE_ON_ENGINE
            if how := how_worse(binding.entry.subgraph, sample.truth, old, new, None if drifts else allowed):
                return f"on {self.title}, with {sample.name}, the outputs were {how}"
        return None

    def _outputs(self, model: Model) -> Calls:
        binding = replace(self.subject.binding, model=model)
        with self.subject.start() as worker:
            runs = (
                worker.outputs(self.subject.engine, binding, [each.inputs for each in run])
                for run in self.samples
            )
            return list(chain.from_iterable(runs))


def arithmetics(subjects: Sequence[Subject], samples: Sequence[Sequence[KnownCall]]) -> list[EngineTrial]:
    """This host's XNNPACK in both precisions, and each subject's own engine where that adds something."""
    binding, here = subjects[0].binding, Target(timeout=subjects[0].target.timeout)
    shared = {
        key: value for key, value in reference_binding(binding).config.to_dict().items() if key in _SHARED
    }
    usual = [Config.model_validate(shared | each) for each in ({"backend": DEFAULT_DELEGATE}, _FP16)]
    has_floats = any(
        tensor.dtype is DType.FLOAT32 for node in binding.reachable_nodes for tensor in node.outputs
    )
    found = [Subject(here, replace(binding, config=config)) for config in usual[: 1 + has_floats]]
    for subject in subjects:
        config = without_caches(subject.config)
        is_usual = not subject.target.is_device and any(
            (config.backend, config.options) == (each.backend, each.options) for each in usual
        )
        if not is_usual and (subject.engine != "numpy" or uses_fp16(subject.binding)):
            found.append(Subject(subject.target, replace(subject.binding, config=config)))
    return [EngineTrial(each, samples) for each in found]
