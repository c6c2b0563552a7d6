"""A composite's decomposition, in its place."""

from delegatebench.model import Node, Op, Tensor
from delegatebench.rewrite.declaration import rewrite
from delegatebench.rewrite.draft import Draft, require


@rewrite(
    "composite.inline",
    ops=[Op.STABLEHLO_COMPOSITE],
    pattern="A composite",
    replacement="The nodes of its decomposition",
)
def inline(node: Node, draft: Draft) -> list[Tensor]:
    body = draft.workspace.model.subgraphs[node.options.decomposition_subgraph_index]
    require([tensor.shape for tensor in body.inputs] == [tensor.shape for tensor in node.present_inputs])
    require(
        not any(tensor.is_variable or tensor.sparsity or tensor.block_quantization for tensor in body.tensors)
    )
    copies = dict(zip((tensor.index for tensor in body.inputs), node.present_inputs, strict=True))

    def copy(tensor: Tensor) -> Tensor:
        if tensor.index not in copies:
            copies[tensor.index] = (
                draft.constant(tensor.value(), tensor) if tensor.is_constant else draft.tensor(tensor)
            )
        return copies[tensor.index]

    for inner in body.nodes:
        require(not inner.intermediates)
        draft.add(
            inner.kind,
            [tensor and copy(tensor) for tensor in inner.inputs],
            list(map(copy, inner.outputs)),
            like=inner,
        )
    return list(map(copy, body.outputs))
