import pytest

from delegatebench.backends.tags import place_named, tensor_named, untagged
from tests.support.faults import dense_chain


@pytest.mark.parametrize(
    "name", ["@7.0@", "@0.999@", f"@0.{'9' * 5000}@"], ids=["subgraph", "tensor", "huge"]
)
def test_a_tag_that_the_model_lacks_is_a_name_of_the_compilers_own(name):
    model = dense_chain(1)
    assert place_named(name, model) is None
    assert tensor_named(name, model.subgraphs[0]) is None
    assert untagged(f"no {name}", model) == f"no {name}"
