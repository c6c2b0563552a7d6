"""A summary of a model, for `inspect`."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from delegatebench.analysis.costs import call_counts, constant_folding_nodes, node_macs, repeated
from delegatebench.analysis.memory import peak_activation_bytes
from delegatebench.analysis.prepare import Prepared
from delegatebench.analysis.runtime_versions import RuntimeNeed, runtime_need
from delegatebench.analysis.schemes import SchemeUse, schemes
from delegatebench.model import Model, Node, Tensor
from delegatebench.model.entry import Entry
from delegatebench.model.metadata import packed_files, read_metadata, tensor_metadata
from delegatebench.records import Record


class TensorOverview(Record):
    name: str
    dtype: str
    shape: tuple[int, ...] | None  # None when only a run can tell.
    shape_signature: tuple[int, ...] | None
    scale: float | None  # None unless quantized per tensor.
    zero_point: int | None
    stated: dict[str, str]  # What the metadata says of it, such as its normalization.


class SignatureOverview(Record):
    key: str
    subgraph: int
    inputs: list[TensorOverview]
    outputs: list[TensorOverview]


class OpOverview(Record):
    name: str
    composite: str | None = None  # Each kind of composite has a row of its own.
    versions: list[int]
    count: int
    macs: int | None  # Of the nodes whose cost is known; None if that leaves nothing.
    unknown_cost_nodes: int


class WeightOverview(Record):
    dtype: str
    parameters: int
    bytes: int  # As stored: packed, and without the zeros of a sparse tensor.


class DynamicOverview(Record):
    node: int
    message: str


class FileOverview(Record):
    name: str
    size_bytes: int
    lines: int | None  # None unless it is text.


class ModelOverview(Record):
    """Counts and weights are of the whole file; ops and MACs, of one inference of the entry subgraph."""

    description: str
    metadata: list[str]
    title: str  # The name and the version in TFLITE_METADATA.
    files: list[FileOverview]  # Those packed in the model, such as labels.
    quantization: list[SchemeUse]  # Of the layers that have weights.
    signatures: list[SignatureOverview]
    subgraph: int
    inputs: list[TensorOverview]
    outputs: list[TensorOverview]
    subgraph_count: int
    node_count: int
    tensor_count: int
    ops: list[OpOverview]  # The costliest first.
    macs: int | None  # A lower bound if any node's cost is unknown; None if that bound is 0.
    unknown_cost_nodes: int
    parameters: int  # Elements of every stored constant.
    weight_bytes: int
    weights: list[WeightOverview]  # By dtype, the largest first.
    peak_activation_bytes: int | None  # Of the entry subgraph alone; None if a shape in it is unknown.
    dynamic: DynamicOverview | None
    runtime: RuntimeNeed | None = None


def overview(prepared: Prepared, entry: Entry) -> ModelOverview:
    model, index = prepared.model, entry.subgraph.index
    subgraph = model.subgraphs[index]
    ops, weights, cause = _ops(prepared, index), _weights(model), prepared.dynamic.get(index)
    return ModelOverview(
        description=model.description,
        metadata=list(model.metadata),
        title=f"{metadata.name} {metadata.version}".strip() if (metadata := read_metadata(model)) else "",
        files=[
            FileOverview(name=name, size_bytes=file.size_bytes, lines=len(file.lines) if file.lines else None)
            for name, file in packed_files(model).items()
        ],
        quantization=schemes(model),
        signatures=[
            SignatureOverview(
                key=signature.key,
                subgraph=signature.subgraph,
                inputs=_named(prepared, signature.subgraph, signature.inputs),
                outputs=_named(prepared, signature.subgraph, signature.outputs),
            )
            for signature in model.signatures
        ],
        subgraph=index,
        inputs=[
            _tensor(prepared, index, *pair) for pair in zip(entry.input_names, subgraph.inputs, strict=True)
        ],
        outputs=[
            _tensor(prepared, index, *pair) for pair in zip(entry.output_names, subgraph.outputs, strict=True)
        ],
        subgraph_count=len(model.subgraphs),
        node_count=sum(len(graph.nodes) for graph in model.subgraphs),
        tensor_count=sum(len(graph.tensors) for graph in model.subgraphs),
        ops=ops,
        macs=_known_total([op.macs for op in ops]),
        unknown_cost_nodes=sum(op.unknown_cost_nodes for op in ops),
        parameters=sum(row.parameters for row in weights),
        weight_bytes=sum(row.bytes for row in weights),
        weights=weights,
        peak_activation_bytes=None if index in prepared.unknown else peak_activation_bytes(subgraph),
        runtime=runtime_need(model),
        dynamic=None
        if cause is None
        else DynamicOverview(node=cause.node, message=f"{subgraph.nodes[cause.node]} {cause.why}"),
    )


def _named(prepared: Prepared, subgraph: int, indices: Mapping[str, int]) -> list[TensorOverview]:
    tensors = prepared.model.subgraphs[subgraph].tensors
    return [_tensor(prepared, subgraph, name, tensors[index]) for name, index in indices.items()]


def _tensor(prepared: Prepared, subgraph: int, name: str, tensor: Tensor) -> TensorOverview:
    return TensorOverview(
        name=name,
        dtype=str(tensor.dtype),
        shape=tensor.shape if prepared.shape_is_known(subgraph, tensor) else None,
        shape_signature=tensor.shape_signature,
        scale=tensor.scale or None,
        zero_point=tensor.zero_point if tensor.scale else None,
        stated=tensor_metadata(prepared.model, prepared.model.subgraphs[subgraph], tensor).in_words(),
    )


def _ops(prepared: Prepared, entry: int) -> list[OpOverview]:
    """Nodes that unpack constants, or that no inference runs, are counted and cost nothing."""
    costs: defaultdict[tuple[str, str | None], dict[Node, int | None]] = defaultdict(dict)
    for index, runs in call_counts(prepared, entry).items():
        subgraph = prepared.model.subgraphs[index]
        folding = constant_folding_nodes(subgraph)
        for node in subgraph.nodes:
            once = 0 if node.index in folding else node_macs(prepared, index, node)
            costs[node.op_name, node.composite][node] = repeated(runs, once)
    rows = (
        OpOverview(
            name=name,
            composite=composite,
            versions=sorted({node.version for node in macs}),
            count=len(macs),
            macs=_known_total(list(macs.values())),
            unknown_cost_nodes=list(macs.values()).count(None),
        )
        for (name, composite), macs in costs.items()
    )
    return sorted(rows, key=lambda row: (-(row.macs or 0), -row.count, row.name))


def _known_total(figures: Sequence[int | None]) -> int | None:
    total = sum(figure or 0 for figure in figures)
    return None if not total and None in figures else total


def _weights(model: Model) -> list[WeightOverview]:
    parameters: Counter[str] = Counter()
    stored: Counter[str] = Counter()
    seen = set()
    for tensor in (tensor for subgraph in model.subgraphs for tensor in subgraph.tensors):
        if tensor.data is not None and id(tensor.data) not in seen:  # Sharers of a buffer share its view.
            seen.add(id(tensor.data))
            parameters[str(tensor.dtype)] += tensor.size
            stored[str(tensor.dtype)] += tensor.data.nbytes
    return [
        WeightOverview(dtype=dtype, parameters=parameters[dtype], bytes=size)
        for dtype, size in stored.most_common()
    ]
