"""Node names as people read them."""

import re
from itertools import groupby

LONGEST = 56
REWRITTEN = "/fix_"  # Follows a layer's name in the names of the tensors that a rewrite of it adds.

# PyTorch's exporter names a node by its modules, each as `package.Class_attribute`, joined with "/".
_MODULE = re.compile(r"(?:\w++\.)++(?P<kind>_?[A-Za-z][A-Za-z0-9]*+)(?:_(?P<attribute>[\w-]++))?")
_PYTORCH = re.compile(r"(?:^|/)(?:torch|torchvision|litert_torch|ai_edge_torch|__main__)\.\w")
_WORD = re.compile(r"[A-Z]+[a-z]*|[a-z]+")
_NUMBERED = re.compile(r"(?:[_.]|layer|block|stage)\d+$")
_CLASSES = {"FULLY_CONNECTED": "Linear", "CONV_2D": "Conv", "DEPTHWISE_CONV_2D": "Conv"}
_FILLERS = ("model", "self")  # Nearly every path has them.
_GAP = "..."


def is_pytorch_name(name: str) -> bool:
    return bool(_PYTORCH.search(name))


def layer_of(name: str) -> str:
    """A converter joins the names of all that it fused with ";", the layer's own first."""
    return name.partition(";")[0].partition(REWRITTEN)[0]


def readable(name: str, op: str = "") -> str:
    """A node's short name. PyTorch's is the path of attributes that its author wrote."""
    return shortened(name, LONGEST, op)


def shortened(name: str, width: int, op: str = "") -> str:
    """The short name, for less room. A layer's number is the last thing to go."""
    parts = _module_path(name, op)
    if not parts and len(name) <= width:
        return name
    separator = "." if parts else "/"
    parts = parts or name.partition(";")[0].split("/")
    numbered = [at for at, part in enumerate(parts) if _NUMBERED.search(part)]
    spare = [at for at in range(len(parts) - 1) if at not in numbered]
    if numbered and separator == "/":  # TensorFlow's names end in the op, which reports give anyway.
        spare = [*range(numbered[0]), *range(len(parts) - 1, numbered[0], -1)]
    for at in spare:
        if len(_joined(parts, separator)) > width:
            parts[at] = ""
    text = _joined(parts, separator)
    if len(text) <= width:
        return text
    is_path = numbered and len(parts) > 1
    return text[: width - len(_GAP)].rstrip(".") + _GAP if is_path else _GAP + text[len(_GAP) - width :]


def _joined(parts: list[str], separator: str) -> str:
    """An empty part is one that was left out, which shows only between others."""
    return _GAP.join(separator.join(run) for is_kept, run in groupby(parts, key=bool) if is_kept)


def _module_path(name: str, op: str) -> list[str]:
    """Empty for another converter's name. Fused nodes' names follow a ";", and then a serial number may."""
    fused = name.split(";")
    own, is_added, role = fused[0].partition(REWRITTEN)
    if not ((modules := _modules(own)) and (fused[1:] or is_added or is_pytorch_name(own))):
        return []
    if is_added:
        return [*_attributes(modules), f"fix_{role}"]
    # A layer with weights is often named after an activation or a norm that was folded into it.
    fitting = (each for each in map(_modules, fused) if each and op in _CLASSES)
    if layers := [_attributes(each) for each in fitting if _CLASSES[op] in each[-1]["kind"]]:
        # Layers that read one tensor are listed in each other's names, in no order that tells whose it is.
        siblings = dict.fromkeys(path[-1] for path in layers if path[:-1] == layers[0][:-1])
        return [*layers[0][:-1], "+".join(siblings)]
    *parents, last = _attributes(modules)
    return [*parents, f"{last};{fused[-1]}" if fused[-1].isdigit() else last]


def _modules(path: str) -> list[re.Match[str]]:
    modules = [_MODULE.fullmatch(part) for part in path.split("/")]
    return list(filter(None, modules)) if all(modules) else []


def _attributes(modules: list[re.Match[str]]) -> list[str]:
    parts: list[str] = []
    for parent, module in zip([None, *modules], modules, strict=False):
        kind, attribute = module["kind"], module["attribute"]
        if not attribute:
            parts += [kind] if parts else []
        elif not attribute.isdigit():
            parts.append(attribute)
        elif parts and parent and parent["kind"] == "Sequential":
            parts[-1] += f".{attribute}"
        else:  # The name of a list is not exported, so its members' class stands for it.
            parts.append(f"{_WORD.findall(kind)[-1].lower()}.{attribute}")
    return [part for part in parts if part not in _FILLERS] or parts[-1:] or [modules[-1]["kind"]]
