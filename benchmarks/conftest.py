"""Times our code beside a peer's, and writes each file's table into docs/performance.md."""

import collections
import gc
import statistics
import time

import pytest
import threadpoolctl

import steepest
from benchmarks.fashion import load_fashion
from benchmarks.report import THREADS, Row, seconds, write_table
from examples.imdb import load_imdb

_rows = collections.defaultdict(list)
_spoilt = set()


@pytest.fixture(autouse=True)
def same_threads():
    with threadpoolctl.threadpool_limits(THREADS), steepest.config_context(backend="native"):
        yield


@pytest.fixture(scope="session")
def imdb():
    return load_imdb()


@pytest.fixture(scope="session")
def tfidf(imdb):
    """The training matrix and scores, then the held-out ones."""
    vectorizer, (train, held_out) = steepest.text.TfidfVectorizer(), imdb
    return (
        vectorizer.fit_transform(train.texts),
        train.scores,
        vectorizer.transform(held_out.texts),
        held_out.scores,
    )


@pytest.fixture(scope="session")
def fashion():
    return load_fashion()


@pytest.fixture
def record(request):
    return lambda *cells, **named: _rows[request.path.stem].append(Row(*cells, **named))


def _settle():
    # Idle BLAS threads spin for a while after a call, and would slow whoever runs next.
    gc.collect()
    time.sleep(0.25)


def _repeat(call, repeats):
    for _ in range(repeats):
        result = call()
    return result


def _timed(call, repeats):
    _settle()
    start = time.perf_counter()
    result = _repeat(call, repeats)
    return (time.perf_counter() - start) / repeats, result


@pytest.fixture
def race(benchmark, record):
    """Alternate ours with each peer, and return the fastest peer's median over ours.

    ``check(ours, theirs)`` gets both results, fails if ours is worse, and may return a note.
    """

    def race(work, ours, peers, check, *, rounds=5, repeats=1, peer_rounds=None):
        first_call, result = _timed(ours, 1)
        times, notes = {name: [] for name in peers}, {}

        def run_peers():
            for name, peer in peers.items():
                if len(times[name]) < (peer_rounds or rounds):
                    took, theirs = _timed(peer, repeats)
                    times[name].append(took)
                    notes[name] = check(result, theirs)
            _settle()

        benchmark.pedantic(lambda: _repeat(ours, repeats), setup=run_peers, rounds=rounds)
        own = benchmark.stats["median"] / repeats
        theirs, name = min((statistics.median(took), name) for name, took in times.items())
        note = notes[name](own) if callable(notes[name]) else notes[name]
        record(
            work,
            seconds(own),
            seconds(first_call),
            name,
            seconds(theirs),
            theirs / own,
            note,
        )
        return theirs / own

    return race


def pytest_deselected(items):
    _spoilt.update(item.path.stem for item in items)


def pytest_runtest_makereport(item, call):
    if call.excinfo is not None:
        _spoilt.add(item.path.stem)


def pytest_terminal_summary(terminalreporter, exitstatus, config):
    """A table is rewritten only from a whole run of its file."""
    whole = exitstatus != pytest.ExitCode.INTERRUPTED and "::" not in "".join(config.args)
    for name, rows in _rows.items():
        terminalreporter.write_line(write_table(name, rows, save=whole and name not in _spoilt))
