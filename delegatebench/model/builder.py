"""Building models in code, for the samples, the tests and the benchmarks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from delegatebench.model.dtypes import DType
from delegatebench.model.encoding import encode
from delegatebench.model.graph import Model, Node, Signature, Source, Subgraph
from delegatebench.model.ops import Op, OpKind
from delegatebench.model.options import default_options
from delegatebench.model.tensor import Quantization, Tensor
from delegatebench.model.writer import rebuilt


class GraphBuilder:
    """One subgraph, a tensor and a node at a time. Extra keywords are `Tensor` or option fields."""

    def __init__(self, name: str = "main") -> None:
        self.name = name
        self.tensors: list[Tensor] = []
        self.nodes: list[Node] = []
        self.inputs: list[Tensor] = []

    def tensor(
        self,
        shape: Sequence[int],
        dtype: DType = DType.FLOAT32,
        quantization: Quantization | None = None,
        *,
        name: str | None = None,
        **fields: Any,
    ) -> Tensor:
        index = len(self.tensors)
        extents = tuple(map(int, shape))
        name = f"t{index}" if name is None else name
        self.tensors.append(Tensor(index, name, dtype, extents, quantization=quantization, **fields))
        return self.tensors[-1]

    def input(
        self,
        shape: Sequence[int],
        dtype: DType = DType.FLOAT32,
        quantization: Quantization | None = None,
        **fields: Any,
    ) -> Tensor:
        self.inputs.append(self.tensor(shape, dtype, quantization, **fields))
        return self.inputs[-1]

    def constant(
        self,
        value: ArrayLike,
        dtype: DType | None = None,
        quantization: Quantization | None = None,
        **fields: Any,
    ) -> Tensor:
        """Without a dtype, an array keeps its own and Python numbers become int32 or float32."""
        array = np.asarray(value)
        if dtype is None:
            dtype = DType.of(array.dtype)
            if not isinstance(value, np.ndarray | np.generic):
                dtype = {DType.INT64: DType.INT32, DType.FLOAT64: DType.FLOAT32}.get(dtype, dtype)
        return self.tensor(array.shape, dtype, quantization, data=encode(array, dtype), **fields)

    def node(
        self,
        kind: OpKind,
        inputs: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        *,
        version: int = 1,
        custom_options: bytes | None = None,
        intermediates: Sequence[Tensor] = (),
        **options: Any,
    ) -> Node:
        op, custom_code = (Op.CUSTOM, kind) if isinstance(kind, str) else (kind, "")
        defaults = default_options(op)
        node = Node(
            len(self.nodes),
            op,
            tuple(inputs),
            tuple(outputs),
            defaults.replace(**options) if options else defaults,
            version,
            custom_code,
            None if custom_options is None else memoryview(custom_options),
            tuple(intermediates),
        )
        self.nodes.append(node)
        return node

    def op(
        self,
        kind: OpKind,
        inputs: Sequence[Tensor | None],
        shape: Sequence[int] | None = None,
        dtype: DType | None = None,
        quantization: Quantization | None = None,
        *,
        name: str | None = None,
        **options: Any,
    ) -> Tensor:
        """A node with one output, which is like the first input in all that is not given."""
        like = next(tensor for tensor in inputs if tensor is not None)
        if dtype is None:
            dtype, quantization = like.dtype, quantization or like.quantization
        output = self.tensor(like.shape if shape is None else shape, dtype, quantization, name=name)
        self.node(kind, inputs, [output], **options)
        return output

    def subgraph(self, *outputs: Tensor, index: int = 0) -> Subgraph:
        return Subgraph(index, self.name, tuple(self.tensors), tuple(self.nodes), tuple(self.inputs), outputs)

    def model(self, *outputs: Tensor) -> Model:
        return assemble([self.subgraph(*outputs)])


def assemble(
    subgraphs: Sequence[Subgraph], signatures: Sequence[Signature] = (), label: str = "model.tflite"
) -> Model:
    return rebuilt(Model(tuple(subgraphs), Source(label, memoryview(b"")), tuple(signatures)))
