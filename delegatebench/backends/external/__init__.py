"""Any delegate library, by the external or the stable ABI. Its placement is only ever observed."""

from delegatebench.backends import name_of
from delegatebench.backends.backend import Attachment, Backend

from .options import OPTIONS

BACKEND = Backend(
    name_of(__name__),
    "a delegate library",
    engines=("litert", "tflite-runtime"),
    options=OPTIONS,
    attachment=Attachment.LIBRARY,
)
