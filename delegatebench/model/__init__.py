"""The immutable graph of a .tflite file, its reader, its editor and its writer."""

from delegatebench.model.dtypes import Array, DType, Shape
from delegatebench.model.graph import Model, Node, Signature, Subgraph
from delegatebench.model.ops import Op, OpKind
from delegatebench.model.options import Activation, Options, Padding
from delegatebench.model.tensor import BlockQuantization, Quantization, Sparsity, Tensor

__all__ = [
    "Activation",
    "Array",
    "BlockQuantization",
    "DType",
    "Model",
    "Node",
    "Op",
    "OpKind",
    "Options",
    "Padding",
    "Quantization",
    "Shape",
    "Signature",
    "Sparsity",
    "Subgraph",
    "Tensor",
]
