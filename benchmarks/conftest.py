"""The benchmarks' fixtures, and the hooks that write each file's table into the manual."""

import collections
import importlib.util

import pytest
import threadpoolctl

import steepest
from benchmarks import page, results
from benchmarks.data_sets import fashion_or_skip, missing_data_sets
from benchmarks.racing import Contestant, is_installed, run_race
from benchmarks.report import PEER_PACKAGES, THREADS, Row, columns_of, format_table, seconds
from examples.imdb import load_imdb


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
    return fashion_or_skip()


@pytest.fixture
def record_columns(request):
    """Add a row to the file's table, as a dict of headings and cells."""
    return request.config.pluginmanager.get_plugin("tables").rows[request.node].append


@pytest.fixture
def record(record_columns):
    return lambda *cells, **named: record_columns(columns_of(Row(*cells, **named)))


@pytest.fixture
def race(record):
    """Time ours beside the peers, and record the fastest peer's time over ours.

    ``peers`` maps names to calls or to `Peer`s, with the likely winner first.
    ``check(ours, theirs)`` gets our result and the fastest peer's, and fails if ours is worse.
    It may return a note, or a function that makes one from our time.
    ``close_enough(ours, theirs)`` says whether a peer's answer is good enough to count.
    """

    def race(work, ours, peers, check, *, close_enough=None, repeats=1):
        present = [name for name in peers if is_installed(peers[name])]
        absent = ", ".join(name for name in peers if name not in present)
        if not present:
            pytest.skip(f"not installed: {absent}")
        own = Contestant("steepest", ours, repeats)
        others = [Contestant(name, peers[name], repeats) for name in present]
        fastest = run_race(own, others, close_enough)
        for each in (own, *others):
            print(f"{each.name}: {', '.join(map(seconds, each.times)) or 'stopped'}")
        note = check(own.result, fastest.result)
        notes = [note(own.time) if callable(note) else note, absent and f"not installed: {absent}"]
        times = seconds(own.time), seconds(own.times[0]), fastest.name, seconds(fastest.time)
        record(work, *times, fastest.time / own.time, "; ".join(filter(None, notes)))

    return race


class Tables:
    """Collects the rows. A table is written as soon as each test of its file has a result."""

    def __init__(self, config):
        self.rows = collections.defaultdict(list)
        absent = [name for key, name in PEER_PACKAGES.items() if not importlib.util.find_spec(key)]
        self._missing = absent + missing_data_sets()
        self._may_write = not (self._missing or config.option.print_only)
        self._names_tests = any("::" in argument for argument in config.args)
        self._partly_run = set()
        self._written = set()

    def pytest_deselected(self, items):
        self._partly_run.update(item.path.stem for item in items)

    def pytest_runtestloop(self, session):
        option = session.config.option
        picks_tests = self._names_tests or getattr(option, "lf", False)
        if picks_tests or option.collectonly or not self._may_write:
            return
        for name in {item.path.stem for item in session.items} - self._partly_run:
            results.start_afresh(name, [i.name for i in session.items if i.path.stem == name])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item):
        report = yield
        if report.failed:
            self.rows[item].append({"work": f"`{item.name}`", "steepest": "failed"})
        if self._may_write and (report.failed or (report.passed and report.when == "call")):
            name = item.path.stem
            if rows := results.keep(name, item.name, self.rows[item]):
                page.write_block(name, format_table(name, rows))
                self._written.add(name)
        return report

    def pytest_terminal_summary(self, terminalreporter):
        by_file = collections.defaultdict(list)
        for item, rows in self.rows.items():
            by_file[item.path.stem] += rows
        for name, rows in by_file.items():
            if rows:
                terminalreporter.section(name + ", written to the manual" * (name in self._written))
                terminalreporter.write_line(format_table(name, rows))
        if self._missing:
            terminalreporter.write_line(f"Not installed: {', '.join(self._missing)}.")
        if self._written:
            page.write_versions()
            page.summarise()
        else:
            terminalreporter.write_line("The manual's tables are unchanged.")


def pytest_addoption(parser):
    parser.addoption("--print-only", action="store_true", help="print the tables, and write none")


def pytest_configure(config):
    # The peers warn of much, and as errors some warnings keep them from their fast paths.
    config.addinivalue_line("filterwarnings", "ignore")
    config.pluginmanager.register(Tables(config), "tables")


def pytest_ignore_collect(collection_path):
    """Helpers may import absent peers. The encoder's file needs a model, and runs only by name."""
    name = collection_path.name
    if collection_path.is_file() and (name == "test_encoder.py" or not name.startswith("test_")):
        return True
    return None
