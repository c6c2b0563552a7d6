import pytest

import delegatebench as db
from delegatebench.engines.registry import why_unavailable


@pytest.fixture(params=["litert", "tflite-runtime"])
def name(request):
    """Each real engine; scripts/test-tflite-runtime has an environment for the second."""
    if reason := why_unavailable(request.param, db.load_config("cpu")):
        pytest.skip(str(reason))
    return request.param
