from contextlib import closing

import pytest

from tests.rewrite.differential import Differential


@pytest.fixture(scope="session")
def differential():
    with closing(Differential()) as shared:
        yield shared
