"""The parts of a worker's peak memory."""

from typing import Literal

from delegatebench.records import Record


class MemoryPart(Record):
    mb: float
    source: Literal["measured", "computed"]  # By the system, or from the tensors' shapes.


class MemorySplit(Record):
    overhead: MemoryPart  # Python, numpy, the runtime's code, and our copies of the inputs and outputs.
    mapped_weights: MemoryPart  # Pages of the model's file that were read. The system can take them back.
    packed_weights: MemoryPart  # What preparing the model added: the delegate's copy, and the graph.
    activations: MemoryPart
    state: MemoryPart  # Variables, or a KV cache.
    unexplained_mb: float  # The peak less these. Below zero where less was touched than was computed.
