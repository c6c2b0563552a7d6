"""Recognizing a file that a vendor's compiler has already turned into code for one accelerator."""

from delegatebench.model.graph import Model, Node

DISPATCH = "DISPATCH_OP"  # What LiteRT's compiler plugins leave.

# The custom op that holds the code, and what it runs on.
_ACCELERATORS = {
    "edgetpu-custom-op": "an Edge TPU",
    "ethos-u": "an Arm Ethos-U NPU",
    "NeutronGraph": "an NXP Neutron NPU",
    "vsi-npu": "a VeriSilicon NPU",
    "cros-mtk-pre-compile": "a MediaTek NPU",
    DISPATCH: "an NPU",
}
_STAMP_FIELD_BYTES = 125


def accelerator_of(node: Node) -> str | None:
    """What the node's code was compiled for."""
    return _ACCELERATORS.get(node.custom_code)


def is_compiled(node: Node) -> bool:
    return node.custom_code in _ACCELERATORS


def compiled_for(model: Model) -> str | None:
    """The accelerator, to follow "compiled for"."""
    node = next((node for graph in model.subgraphs for node in graph.nodes if is_compiled(node)), None)
    if node is None:
        return None
    stamp = bytes(model.metadata.get("LiteRtStamp", b""))  # The chip's maker, then its name.
    fields = (stamp[start : start + _STAMP_FIELD_BYTES] for start in (0, _STAMP_FIELD_BYTES))
    chip = " ".join(field.partition(b"\0")[0].decode(errors="replace") for field in fields).strip()
    return _ACCELERATORS[node.custom_code] + (f" ({chip})" if chip else "")
