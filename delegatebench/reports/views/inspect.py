"""The report of `inspect`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from delegatebench.analysis.overview import ModelOverview, TensorOverview
from delegatebench.analysis.runtime_versions import RuntimeNeed
from delegatebench.analysis.schemes import SchemeUse
from delegatebench.commands.inspect import Inspection
from delegatebench.reports.blocks import Block, Facts, Heading, Line, Table
from delegatebench.reports.units import count, known_macs, ranges, scaled
from delegatebench.reports.views import common

MOST_OPS = 3
LEAST_FAMILY = 6  # So many tensors whose names differ only in a number are listed as one.
_LAST_NUMBER = re.compile(r"(.*?)(\d{1,9})(\D*)")


def blocks(report: Inspection) -> Iterator[Block]:
    model = report.overview
    yield Heading.of(report.model.path, scaled(report.model.size_bytes, "B"), level=1)
    yield Facts([(label, value) for label, value in _facts(model) if value])
    if model.signatures:
        signatures = [[s.key, str(s.subgraph), _names(s.inputs), _names(s.outputs)] for s in model.signatures]
        yield Table(["Signature", ">Subgraph", "Inputs", "Outputs"], signatures)
    for title, tensors in (("Input", model.inputs), ("Output", model.outputs)):
        rows = [_family_row(name, positions, tensors) for name, positions in _families(tensors)]
        yield Table([">#", title, "Type", "Shape", "Scale, zero point"], rows)
    if stated := list(_stated(model)):
        yield Heading.of("Metadata", model.title)
        yield Facts(stated)
    ops = [
        [
            op.composite or op.name,
            str(op.count),
            ",".join(map(str, op.versions)),
            known_macs(op.macs, op.unknown_cost_nodes),
        ]
        for op in model.ops
    ]
    yield Table(["Op", ">Nodes", ">Versions", ">MACs"], ops)
    yield from common.warnings(report.warnings)


def _facts(model: ModelOverview) -> Iterator[tuple[str, Line]]:
    sizes = (
        count(model.node_count, "node"),
        count(model.tensor_count, "tensor"),
        count(model.subgraph_count, "subgraph"),
    )
    showing = f"; showing subgraph {model.subgraph}" if model.subgraph_count > 1 else ""
    yield "Graph", ", ".join(sizes) + showing
    by_type = ", ".join(f"{scaled(weights.bytes, 'B')} of {weights.dtype}" for weights in model.weights)
    yield "Parameters", f"{scaled(model.parameters)}: {by_type}" if by_type else "0"
    yield "Quantization", "; ".join(map(_scheme, model.quantization))
    macs = known_macs(model.macs, model.unknown_cost_nodes)
    if model.unknown_cost_nodes:
        macs += f" ({count(model.unknown_cost_nodes, 'node')} of unknown cost)"
    yield "MACs", macs
    yield "Activations", f"{scaled(model.peak_activation_bytes, 'B')} at the peak, computed from shapes"
    yield "Needs", _runtime(model.runtime) if model.runtime else ""
    yield "Dynamic", model.dynamic.message if model.dynamic else ""
    yield "Metadata", ", ".join(model.metadata)
    yield "Description", model.description


def _scheme(use: SchemeUse) -> str:
    how = {
        "float": "none",
        "float16": f"float16 (weights only, with {use.activations} activations)",
        "weight-only": f"weight-only ({use.weights} weights, computed in {use.activations})",
        "dynamic-range": f"dynamic-range ({use.weights} weights, with {use.activations} activations)",
        "full-integer": f"full-integer ({use.weights} weights, with {use.activations} activations)",
    }
    return f"{how[use.kind]} in {count(use.layers, 'layer')}"


def _stated(model: ModelOverview) -> Iterator[tuple[str, Line]]:
    for title, tensors in (("Input", model.inputs), ("Output", model.outputs)):
        for position, tensor in enumerate(tensors):
            if tensor.stated:
                yield (
                    f"{title} {position}",
                    "; ".join(f"{key}: {text}" for key, text in tensor.stated.items()),
                )
    for file in model.files:
        yield (
            "File",
            f"{file.name}, {count(file.lines, 'line') if file.lines else scaled(file.size_bytes, 'B')}",
        )


def _names(tensors: Sequence[TensorOverview]) -> str:
    return ", ".join(name for name, _ in _families(tensors))


def _families(tensors: Sequence[TensorOverview]) -> list[tuple[str, list[int]]]:
    """Each name with its positions. The layers of a KV cache share one, such as kv_cache_k_{0-29}."""
    alike: dict[tuple[object, ...], dict[int, int]] = defaultdict(dict)
    for position, tensor in enumerate(tensors):
        if match := _LAST_NUMBER.fullmatch(tensor.name):
            kind = match[1], match[3], tensor.dtype, tensor.shape, tensor.shape_signature
            alike[kind][position] = int(match[2])
    families = [
        (f"{start}{{{ranges(numbers.values())}}}{end}", list(numbers))
        for (start, end, *_), numbers in alike.items()
        if len(numbers) >= LEAST_FAMILY
    ]
    grouped = {position for _, positions in families for position in positions}
    alone = [(tensor.name, [at]) for at, tensor in enumerate(tensors) if at not in grouped]
    return sorted([*alone, *families], key=lambda family: family[1][0])


def _family_row(name: str, positions: Sequence[int], tensors: Sequence[TensorOverview]) -> list[str]:
    columns = zip(*(_tensor_row(tensors[position]) for position in positions), strict=True)
    return [ranges(positions, most=2), name, *(c[0] if len(set(c)) == 1 else "each its own" for c in columns)]


def _runtime(need: RuntimeNeed) -> str:
    parts = []
    if need.version:
        parts.append(f"TensorFlow Lite {need.version} or later, for {_few(need.needed_by)}")
    if need.unlisted:
        parts.append(f"no release is on record for {_few(need.unlisted)}, which may need a newer one")
    return "; ".join(parts)


def _few(ops: list[str]) -> str:
    return ", ".join(ops[:MOST_OPS]) + (f" and {len(ops) - MOST_OPS} more" if len(ops) > MOST_OPS else "")


def _tensor_row(tensor: TensorOverview) -> list[str]:
    shape = "known at run time" if tensor.shape is None else _shape(tensor.shape)
    if tensor.shape_signature and -1 in tensor.shape_signature:
        shape += f", resizable as {_shape(tensor.shape_signature)}"
    quantization = f"{tensor.scale:.6g}, {tensor.zero_point}" if tensor.scale else "-"
    return [tensor.dtype, shape, quantization]


def _shape(extents: tuple[int, ...]) -> str:
    return f"[{','.join(map(str, extents))}]"


def rows(report: Inspection) -> Iterator[dict[str, object]]:
    for op in report.overview.ops:
        yield {"model": report.model.path, "op": op.name, **op.model_dump(exclude={"name", "versions"})}
