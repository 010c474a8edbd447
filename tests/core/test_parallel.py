"""Python functions on the pool, and the rehearsal that estimates a larger machine."""

import threading

import numpy as np
import pytest

import steepest
from steepest import _native
from steepest._base.parallel import parallel_map, thread_parts


@pytest.fixture(autouse=True)
def four_threads():
    with steepest.config_context(n_threads=4):
        yield


def test_the_results_are_in_the_order_of_the_items():
    assert parallel_map(lambda item: item * item, range(100)) == [n * n for n in range(100)]
    assert parallel_map(abs, []) == []


def test_tasks_run_at_the_same_time():
    all_arrived = threading.Barrier(4, timeout=60)
    assert sorted(parallel_map(lambda _: all_arrived.wait(), range(4))) == [0, 1, 2, 3]


def test_a_task_has_the_callers_settings_and_one_thread():
    with steepest.config_context(backend="numpy"), np.errstate(divide="raise"):
        seen = parallel_map(lambda _: (steepest.get_config(), np.geterr()["divide"]), range(20))
        assert steepest.get_config()["n_threads"] == 4
    assert seen == [({"backend": "numpy", "n_threads": 1}, "raise")] * 20


def test_the_first_error_in_order_is_raised():
    def refuse_odd(item):
        if item % 2:
            raise ValueError(f"item {item}")

    with pytest.raises(ValueError, match=r"item 1$"):
        parallel_map(refuse_odd, range(50))


def test_an_interrupt_reaches_the_caller_and_frees_the_pool():
    def interrupted(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        parallel_map(interrupted, range(8))
    test_tasks_run_at_the_same_time()


@pytest.mark.parametrize(
    ("size", "grain", "lengths"), [(0, 1, [0]), (9, 5, [9]), (10, 5, [5, 5]), (9, 1, [2, 2, 2, 3])]
)
def test_parts_cover_the_range_evenly(size, grain, lengths):
    parts = [range(size)[part] for part in thread_parts(size, grain)]
    assert [len(part) for part in parts] == lengths
    assert [index for part in parts for index in part] == list(range(size))


def test_a_rehearsal_runs_each_task_on_the_calling_thread_and_counts_the_job():
    before = _native.rehearsed_jobs()
    _native.set_rehearsing(True)
    try:
        threads = parallel_map(lambda _: threading.get_ident(), range(9))
    finally:
        _native.set_rehearsing(False)
    assert threads == [threading.get_ident()] * 9
    assert _native.rehearsed_jobs() == before + 1
