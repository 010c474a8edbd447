import pytest

from steepest.dask._placement import balanced


@pytest.mark.parametrize(
    ("homes", "lengths", "threads", "expected"),
    [
        ("abba", [10, 10, 10, 10], {"a": 1, "b": 1}, "abba"),
        ("aaaa", [10, 10, 10, 10], {"a": 1, "b": 1}, "bbaa"),
        ("aaabb", [11, 11, 11, 10, 10], {"a": 1, "b": 1}, "aaabb"),
        ("abab", [30, 10, 10, 10], {"a": 1, "b": 1}, "abbb"),
        ("aaab", [10, 10, 10, 10], {"a": 3, "b": 1}, "aaab"),
        ("axxb", [10, 10, 10, 10], {"a": 1, "b": 1}, "aabb"),
    ],
    ids=["even", "crowded", "nearly even", "a large block", "more threads", "a lost worker"],
)
def test_a_block_moves_only_if_that_pays(homes, lengths, threads, expected):
    assert "".join(balanced(list(homes), lengths, threads)) == expected
