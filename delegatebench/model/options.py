"""A node's builtin options, under the schema's own snake_case names."""

import re
from collections.abc import Mapping
from enum import IntEnum
from functools import cache
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from delegatebench.model.ops import Op

_SUBGRAPH_FIELDS = ("subgraph_index", "subgraph_indices", "called_computations")


class Padding(IntEnum):
    SAME = 0
    VALID = 1


class Activation(IntEnum):
    NONE = 0
    RELU = 1
    RELU_N1_TO_1 = 2
    RELU6 = 3
    TANH = 4
    SIGN_BIT = 5


class Options:
    """Fields read as attributes: `options.stride_h`. Vectors are tuples, or None when absent.

    `stored` is false when the file has no table; the runtime then zero-fills the fields, and so do we.
    """

    table: str | None
    stored: bool
    fields: Mapping[str, Any]
    callees: Mapping[str, Any]  # The fields that hold the index of a subgraph, or several.

    def __init__(self, table: str | None, fields: Mapping[str, Any], *, stored: bool = True) -> None:
        callees = {k: v for k, v in fields.items() if k.endswith(_SUBGRAPH_FIELDS) and v is not None}
        vars(self).update(
            fields, table=table, stored=stored, fields=MappingProxyType(dict(fields)), callees=callees
        )

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("options are immutable")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Options) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.table, *self.fields.values()))

    def __repr__(self) -> str:
        return f"{self.table}({dict(self.fields)})"

    def replace(self, **changes: Any) -> "Options":
        if unknown := changes.keys() - self.fields.keys():
            raise TypeError(f"{self.table} has no field {sorted(unknown)}; it has {list(self.fields)}")
        frozen = {name: _frozen(name, value) for name, value in changes.items()}
        return Options(self.table, {**self.fields, **frozen})


_TABLE_NAMES = [
    name
    for union in (schema.BuiltinOptions, schema.BuiltinOptions2)
    for name in vars(union)
    if name.endswith("Options")
]
_TABLES_BY_OP_NAME = {name.removesuffix("Options").upper(): name for name in _TABLE_NAMES}
_OPS_NAMED_OTHERWISE = {
    "Pool2DOptions": [Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D, Op.L2_POOL_2D],
    "ReducerOptions": [
        Op.MEAN,
        Op.SUM,
        Op.REDUCE_PROD,
        Op.REDUCE_MAX,
        Op.REDUCE_MIN,
        Op.REDUCE_ANY,
        Op.REDUCE_ALL,
    ],
    "L2NormOptions": [Op.L2_NORMALIZATION],
    "SequenceRNNOptions": [Op.UNIDIRECTIONAL_SEQUENCE_RNN],
    "Conv3DOptions": [Op.CONV_3D_TRANSPOSE],
    "RandomOptions": [Op.RANDOM_STANDARD_NORMAL, Op.RANDOM_UNIFORM, Op.MULTINOMIAL],
    "MaximumMinimumOptions": [Op.MAXIMUM, Op.MINIMUM],
}
_TABLES_BY_OP = {op: table for table, ops in _OPS_NAMED_OTHERWISE.items() for op in ops}
_ENUM_FIELDS: dict[str, type[IntEnum]] = {"padding": Padding, "fused_activation_function": Activation}


@cache
def table_of(op: Op) -> str | None:
    return _TABLES_BY_OP.get(op) or _TABLES_BY_OP_NAME.get(op.name.replace("_", ""))


@cache
def default_options(op: Op) -> Options:
    """What a converter writes when it sets nothing."""
    table = table_of(op)
    return from_schema(table, getattr(schema, f"{table}T")()) if table else Options(None, {}, stored=False)


@cache
def absent_options(op: Op) -> Options:
    defaults = default_options(op)
    zeros = {name: None if value is None else type(value)(0) for name, value in defaults.fields.items()}
    return Options(defaults.table, zeros, stored=False)


def from_schema(table: str, unpacked: object) -> Options:
    fields = {
        _snake_case(name): value.decode(errors="replace") if isinstance(value, bytes) else value
        for name, value in vars(unpacked).items()
    }
    return Options(table, {name: _frozen(name, value) for name, value in fields.items()})


def to_schema(options: Options) -> Any:
    unpacked = getattr(schema, f"{options.table}T")()
    for name in vars(unpacked):
        value = options.fields[_snake_case(name)]
        setattr(unpacked, name, list(value) if isinstance(value, tuple) else value)
    return unpacked


@cache
def _snake_case(name: str) -> str:
    return re.sub(r"(?=[A-Z])", "_", name).lower()


def _frozen(name: str, value: Any) -> Any:
    if isinstance(value, np.ndarray | list):
        return tuple(np.asarray(value).tolist())
    if isinstance(value, bytes):
        return tuple(value)
    if isinstance(value, float):
        return float(np.float32(value))  # As the file will hold it.
    if name in _ENUM_FIELDS and isinstance(value, int):
        return _ENUM_FIELDS[name](value)
    return value
