"""Node names as people read them."""

import re
from itertools import groupby

# PyTorch's exporter names a node by its modules, each as `package.Class_attribute`, joined with "/".
_MODULE = re.compile(r"(?:\w++\.)++(?P<kind>_?[A-Za-z][A-Za-z0-9]*+)(?:_(?P<attribute>[\w-]++))?")
_PYTORCH = re.compile(r"(?:^|/)(?:torch|torchvision|litert_torch|ai_edge_torch|__main__)\.\w")
_CLASS_PREFIX = re.compile(r"^\w*(?=[A-Z][a-z]+\d?[a-z]?_\d+$)")  # LlamaDecoderLayer_3 is Layer_3.
_GAP = "..."


def is_pytorch_name(name: str) -> bool:
    return bool(_PYTORCH.search(name))


def readable(name: str) -> str:
    """A PyTorch name as the path of attributes that its author wrote. Any other name stays as it is."""
    return "/".join(_module_path(name)) or name


def shortened(name: str, width: int) -> str:
    """Keeps what tells layers apart: the end of a name, and the numbered modules of a PyTorch one."""
    if not (parts := _module_path(name)):
        return name if len(name) <= width else _GAP + name[len(_GAP) - width :]
    for at, part in enumerate(parts[:-1]):
        if len(_joined(parts)) > width and not part[-1].isdigit():
            parts[at] = _GAP
    if len(_joined(parts)) > width:
        parts = [_CLASS_PREFIX.sub("", part) for part in parts[:-1] if part != _GAP] + parts[-1:]
    if len(_joined(parts)) > width:
        parts = [part.rpartition("_")[2] for part in parts[:-1]] + parts[-1:]
    name = _joined(parts)
    return name if len(name) <= width else name[: width - len(_GAP)] + _GAP


def _joined(parts: list[str]) -> str:
    return "/".join(part for part, run in groupby(parts) for part in ([_GAP] if part == _GAP else run))


def _module_path(name: str) -> list[str]:
    """Empty for another converter's name. Fused nodes' names follow a ";", and then a serial number may."""
    own, semicolon, rest = name.partition(";")
    modules = [_MODULE.fullmatch(part) for part in own.split("/")]
    if not (all(modules) and (semicolon or is_pytorch_name(own))):
        return []
    parts = []
    for module in filter(None, modules):
        kind, attribute = module["kind"], module["attribute"]
        if attribute:  # A list's member has only a number, so its class says what it is.
            parts.append(f"{kind}_{attribute}" if attribute.isdigit() else attribute)
        elif len(modules) == 1 or parts:
            parts.append(kind)
    serial = rest.rpartition(";")[2]
    return [*parts[:-1], f"{parts[-1]};{serial}"] if parts and serial.isdigit() else parts
