"""Ops that call other subgraphs."""

from collections.abc import Sequence

from delegatebench.kernels.context import Context, RunSubgraph
from delegatebench.kernels.registry import Invoke, Results, as_results, kernel
from delegatebench.model import Array, Node, Op


def _callee(context: Context, index: int, inputs: int, outputs: int) -> RunSubgraph:
    subgraph = context.model.subgraphs[index]
    if (len(subgraph.inputs), len(subgraph.outputs)) != (inputs, outputs):
        raise ValueError(
            f"subgraph {index} has {len(subgraph.inputs)} inputs and {len(subgraph.outputs)} outputs, "
            f"not {inputs} and {outputs}"
        )
    return context.call(index)


def _branches(node: Node, context: Context, indices: Sequence[int]) -> list[RunSubgraph]:
    return [_callee(context, index, len(node.inputs) - 1, len(node.outputs)) for index in indices]


@kernel(Op.IF, foldable=False)
def if_else(node: Node, context: Context) -> Invoke:
    options = node.options
    then, otherwise = _branches(node, context, [options.then_subgraph_index, options.else_subgraph_index])
    return lambda condition, *operands: as_results((then if condition.item() else otherwise)(operands))


@kernel(Op.STABLEHLO_CASE, foldable=False)
def case(node: Node, context: Context) -> Invoke:
    branches = _branches(node, context, node.options.branch_subgraph_indices or ())

    def invoke(index: Array, *operands: Array) -> Results:
        chosen = index.item() if 0 <= index.item() < len(branches) else -1  # The last is the default.
        return as_results(branches[chosen](operands))

    return invoke


@kernel(Op.WHILE, Op.STABLEHLO_WHILE, foldable=False)
def while_loop(node: Node, context: Context) -> Invoke:
    carried = len(node.inputs)
    condition = _callee(context, node.options.cond_subgraph_index, carried, 1)
    body = _callee(context, node.options.body_subgraph_index, carried, carried)

    def invoke(*initial: Array) -> Results:
        state: Sequence[Array] = initial
        while condition(state)[0].item():
            state = body(state)
        return as_results(state)

    return invoke


@kernel(Op.STABLEHLO_COMPOSITE, foldable=False)
def composite(node: Node, context: Context) -> Invoke:
    run = _callee(context, node.options.decomposition_subgraph_index, len(node.inputs), len(node.outputs))
    return lambda *operands: as_results(run(operands))


@kernel(Op.CALL_ONCE, foldable=False)
def call_once(node: Node, context: Context) -> Invoke:
    index = node.options.init_subgraph_index
    initialize, done = _callee(context, index, 0, 0), context.resources.setdefault("initialized", set())

    def invoke() -> tuple[()]:
        if index not in done:
            initialize(())
            done.add(index)
        return ()

    return invoke
