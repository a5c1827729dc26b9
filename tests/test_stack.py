import pytest

from streamscale.stack import run_in_one_block

resource = pytest.importorskip("resource")


def page_faults():
    return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_minflt


def call_often_at_each_depth(depth, n_calls=0):
    for _ in range(n_calls):
        call_often_at_each_depth(0)
    if depth:
        call_often_at_each_depth(depth - 1, 1_000)


def test_no_depth_of_the_stack_maps_memory_for_each_call():
    before = page_faults()
    run_in_one_block(lambda: call_often_at_each_depth(400))
    assert page_faults() - before < 500
