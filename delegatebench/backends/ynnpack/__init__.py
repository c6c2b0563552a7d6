"""YNNPACK, LiteRT's experimental CPU delegate."""

from delegatebench.backends import name_of
from delegatebench.backends.backend import LITERT_REVISION, Attachment, Backend, Lifecycle

from . import rules  # noqa: F401  Importing it declares the rules.
from .ops import RULES
from .options import OPTIONS, notices
from .policy import YnnpackPolicy

BACKEND = Backend(
    name_of(__name__),
    "YNNPACK",
    engines=("numpy", "litert"),
    revision=LITERT_REVISION,
    lifecycle=Lifecycle.EXPERIMENTAL,
    options=OPTIONS,
    rules=RULES,
    policy=YnnpackPolicy(),
    notices=notices,
    attachment=Attachment.LINKED,
    takes_every_option=True,
)
