import psutil
import pytest

from delegatebench.targets.process import local_process, numpy_head_start


def children():
    return {child.pid for child in psutil.Process().children()}


def test_a_worker_that_was_not_needed_is_ended():
    before = children()
    with numpy_head_start():
        assert children() - before
    assert not children() - before


@pytest.mark.parametrize(
    ("engine", "threads", "fits"), [("numpy", 1, True), ("numpy", 2, False), ("litert", 1, False)]
)
def test_the_first_worker_is_the_spare_or_ends_it(engine, threads, fits):
    before = children()
    with numpy_head_start():
        (spare,) = children() - before
        link = local_process(engine, threads, 5, ())
        assert children() - before == {link.pid}
        assert (link.pid == spare, link.timeout) == (fits, 5)
        link.close()
