"""An LSTM's operands, sorted by gate."""

from dataclasses import dataclass

from delegatebench.kernels.recurrent.operands import Operand, Operands, required

INPUT, FORGET, CANDIDATE, OUTPUT = range(4)


@dataclass(frozen=True)
class LstmGate:
    weights: Operand
    recurrent_weights: Operand
    bias: Operand
    peephole: Operand | None
    norm_weights: Operand | None
    aux_weights: Operand | None


@dataclass(frozen=True)
class LstmWeights:
    gates: dict[int, LstmGate]  # Without INPUT when that gate is coupled to FORGET.
    projection: Operand | None
    projection_bias: Operand | None

    @classmethod
    def of(cls, operands: Operands, *, extras_are_aux: bool = False) -> "LstmWeights":
        """From the seventeen common operands, then one extra per gate: layer-norm or auxiliary weights."""
        peepholes = [operands[8], operands[9], None, operands[10]]
        gates = {
            gate: LstmGate(
                weights=required(operands[gate]),
                recurrent_weights=required(operands[4 + gate]),
                bias=required(operands[11 + gate]),
                peephole=peepholes[gate],
                norm_weights=None if extras_are_aux else operands[17 + gate],
                aux_weights=operands[17 + gate] if extras_are_aux else None,
            )
            for gate in range(INPUT if operands[INPUT] else FORGET, OUTPUT + 1)
        }
        return cls(gates, operands[15], operands[16])

    @property
    def columns(self) -> dict[int, slice]:
        """Where each gate lies when all are computed side by side."""
        width = len(self.gates[OUTPUT].weights.value)
        return {gate: slice(place * width, (place + 1) * width) for place, gate in enumerate(self.gates)}
