"""Resource variables and hash tables, which last as long as the session."""

from typing import Any

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, Node, Op


@kernel(Op.VAR_HANDLE, foldable=False)
def var_handle(node: Node, context: Context) -> Invoke:
    ids = context.resources.setdefault("variable ids", {})
    name = node.options.container or "", node.options.shared_name or ""
    handle = np.full(node.output.shape, ids.setdefault(name, len(ids)), np.int32)
    return lambda: handle


@kernel(Op.ASSIGN_VARIABLE, foldable=False)
def assign_variable(node: Node, context: Context) -> Invoke:
    variables = context.resources.setdefault("variables", {})

    def invoke(handle: Array, value: Array) -> tuple[()]:
        variables[handle.item()] = value.copy()  # It may be a view of the caller's input.
        return ()

    return invoke


@kernel(Op.READ_VARIABLE, foldable=False)
def read_variable(node: Node, context: Context) -> Invoke:
    variables: dict[int, Array] = context.resources.setdefault("variables", {})
    dtype = node.output.dtype.numpy

    def invoke(handle: Array) -> Array:
        if (value := variables.get(handle.item())) is None:
            raise LookupError("it reads a variable that nothing has assigned")
        if value.dtype != dtype:
            raise TypeError(f"it reads {dtype} from a variable that holds {value.dtype}")
        return value

    return invoke


def _tables(context: Context) -> dict[int, dict[Any, Any]]:
    tables: dict[int, dict[Any, Any]] = context.resources.setdefault("tables", {})
    return tables


@kernel(Op.HASHTABLE, foldable=False)
def hashtable(node: Node, context: Context) -> Invoke:
    handle = np.array([node.options.table_id], np.int32)
    return lambda: handle


@kernel(Op.HASHTABLE_IMPORT, foldable=False)
def hashtable_import(node: Node, context: Context) -> Invoke:
    """Only a table's first import counts, and in it only a key's first value."""
    tables = _tables(context)

    def invoke(handle: Array, keys: Array, values: Array) -> tuple[()]:
        if handle.item() not in tables:
            tables[handle.item()] = dict(
                zip(keys.ravel()[::-1].tolist(), values.ravel()[::-1].tolist(), strict=True)
            )
        return ()

    return invoke


@kernel(Op.HASHTABLE_FIND, foldable=False)
def hashtable_find(node: Node, context: Context) -> Invoke:
    tables = _tables(context)

    def invoke(handle: Array, keys: Array, default: Array) -> Array:
        if (table := tables.get(handle.item())) is None:
            raise LookupError("it reads a table that nothing has filled")
        missing = default.item(0)
        found = [table.get(key, missing) for key in keys.ravel().tolist()]
        return np.array(found, default.dtype).reshape(keys.shape)

    return invoke


@kernel(Op.HASHTABLE_SIZE, foldable=False)
def hashtable_size(node: Node, context: Context) -> Invoke:
    tables = _tables(context)
    return lambda handle: np.array([len(tables.get(handle.item(), ()))], np.int64)
