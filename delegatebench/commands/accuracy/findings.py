"""What is found in the same way for samples and for a sequence."""

from collections.abc import Iterator

from delegatebench import codes
from delegatebench.errors import EngineError
from delegatebench.measure.observation import Observation
from delegatebench.notices import Notice
from delegatebench.results.accuracy import Blame, Layer
from delegatebench.targets.target import Target
from delegatebench.verify.fidelity.advice import Adviser, quantizer_of
from delegatebench.verify.fidelity.blame import ranked_layers
from delegatebench.verify.fidelity.interface import Interface
from delegatebench.verify.fidelity.layers import LayerSurvey
from delegatebench.verify.fidelity.runs import Runners, SampleSource


def blamed_layers(
    target: Target, runners: Runners, interface: Interface, source: SampleSource
) -> tuple[list[Layer], Blame | None, list[Notice]]:
    inner, quantizer = LayerSurvey(interface), quantizer_of(interface.model.model, interface.reference.model)
    try:
        inner.run(target, runners, source, inner.chosen(len(source)))
    except EngineError as error:
        return [], None, [layers_unchecked(error)]
    blame = Blame(samples=inner.samples, unpaired_nodes=len(inner.pairing.unpaired), quantizer=quantizer)
    return ranked_layers(inner, Adviser(quantizer, interface.model.entry.subgraph)), blame, []


def layers_unchecked(error: Exception) -> Notice:
    return Notice(codes.LAYERS_UNCHECKED, f"The layers could not be looked at: {error}")


def emulation_notices(observation: Observation) -> Iterator[Notice]:
    if observation.is_emulated:
        backend = observation.binding.config.backend
        yield Notice(
            codes.EMULATED, f"Our kernels stood in for {backend}, so the device may round otherwise."
        )
