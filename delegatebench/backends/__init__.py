"""One folder per delegate, all of one shape. A folder leaves out what its delegate does not have.

__init__.py   BACKEND, which joins the rest
options.py    its options, and the notices on their values
ops.py        the ops that it knows, and RULES
rules/        one module per op family, which adds its rules to RULES
compiler/     how a vendor's compiler is run and read, where one decides the placement
policy.py     what it does with the nodes that pass
numerics.py   how it computes
upstream.py   its flags, settings and log names in upstream's tools
"""


def name_of(module: str) -> str:
    """The backend that a module belongs to. A backend's name is its folder's, and is written nowhere else."""
    return module.removeprefix(f"{__name__}.").partition(".")[0].replace("_", "-")
