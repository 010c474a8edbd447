"""What a block of reviews does in a fit. The steps themselves are the streamed trainer's."""

import copy
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from steepest._backends.text import Terms, Vocabulary
from steepest._base.monitor import Monitor
from steepest._base.types import AnyArray, Indices, Vector
from steepest._predictor import Listed, Reading
from steepest.dask._parts import Part
from steepest.dask._rounds import count_bytes, realigned
from steepest.dask._shards import checked_weights
from steepest.dask._types import Partition
from steepest.linear._losses.base import SmoothLoss
from steepest.text._reviews import inputs
from steepest.text._reviews.contract import Batch, Settings, Targets
from steepest.text._reviews.inputs import Columns
from steepest.text._reviews.stream.learner import COSTS
from steepest.text._reviews.stream.rows import Rows, hash_texts, merge_copies, rebatch
from steepest.text._reviews.stream.sample import Representatives
from steepest.text._reviews.stream.task import Task
from steepest.text._reviews.stream.terms import count_stream, find_terms, pruned, repeated
from steepest.text._reviews.train_stream import task_for
from steepest.text._term_counts import TermCounts

# The characters whose terms are counted at a time.
_COUNTED_AT_ONCE = 1 << 26
# A block tells of the terms that it repeats, and of others while it has told of fewer than this.
_FEW_TERMS = 1 << 18
# The samples and the held-out texts come from the two ends of the order of the hashes. Each end has
# at most so many texts, of so many characters.
_HEAD, _TAIL = (300_000, 42_000_000), (10_000, 10_000_000)

ReadTargets = Callable[[Partition], Targets]


class Given:
    """A block's checked input."""

    def __init__(
        self, texts: Partition, y: Partition, weights: Partition, first_row: int, read: ReadTargets
    ) -> None:
        try:
            self.columns, reviews = inputs.read_reviews(texts, None)
            listed, targets = list(reviews), read(y)
        except (TypeError, ValueError) as error:
            error.args = (f"{error} This block starts at row {first_row:,}.",)
            raise
        self.batch = Batch(listed, targets, checked_weights(weights, len(listed), first_row))
        self.first_row = first_row

    def __sizeof__(self) -> int:
        return count_bytes(self.batch)


class Reviews:
    """A block's rows that have weight, in the order of their hashes, with their copies merged."""

    def __init__(self, rows: Rows) -> None:
        self.rows: Rows = realigned(rows)

    def __reduce__(self) -> tuple[type["Reviews"], tuple[Rows]]:
        return Reviews, (self.rows,)

    def __sizeof__(self) -> int:
        return count_bytes(self.rows)


def own_copy(task: Task) -> Task:
    """Another thread may fill in a cached property meanwhile, so the first copy is shallow."""
    return copy.deepcopy(copy.copy(task))


def columns_of(given: Given) -> set[Columns]:
    return {given.columns}


def note_targets(given: Given, settings: Settings) -> tuple[Task, float]:
    """Return a task that knows this block's targets, and the total weight."""
    _, targets, weights = given.batch
    task = task_for(targets, settings)
    task.store(targets, weights, given.first_row)
    return task, float(weights.sum())


def merge_notes(a: tuple[Task, float], b: tuple[Task, float]) -> tuple[Task, float]:
    if type(a[0]) is not type(b[0]):
        raise ValueError("y is a matrix in one block, and a vector of labels in another.")
    task = own_copy(a[0])
    task.merge(b[0])
    return task, a[1] + b[1]


def sort_reviews(given: Given, settings: Settings, task: Task) -> Reviews:
    texts, targets, weights = given.batch
    # The task has taken note of these targets already.
    stored = own_copy(task).store(targets, weights, given.first_row)
    hashes = [hash_texts(settings.reading, part, settings.key) for part in inputs.chunks(texts)]
    rows = Rows.of(texts, np.concatenate(hashes), stored, weights)
    rows = rows.take(weights > 0)
    return Reviews(merge_copies(rows, task.groups) if len(rows.texts) else rows)


class Ends(NamedTuple):
    """The distinct texts at the two ends of the order. Past the head, their number is too low."""

    hashes: AnyArray
    sizes: Indices

    def _n_within(self, most_texts: int, most_size: int, step: int) -> int:
        n_fitting = int(np.searchsorted(self.sizes[::step].cumsum(), most_size)) + 1
        return min(n_fitting, most_texts, len(self.sizes))

    def bounds(self) -> AnyArray:
        """Return the hashes of the last text of the head, and of the first of the tail."""
        return self.hashes[[self._n_within(*_HEAD, 1) - 1, -self._n_within(*_TAIL, -1)]]


def _ends(hashes: AnyArray, sizes: Indices) -> Ends:
    hashes, firsts = np.unique(hashes, return_index=True)
    places = np.arange(len(hashes))
    is_kept = (places < _HEAD[0]) | (places >= len(hashes) - _TAIL[0])
    return Ends(hashes[is_kept], sizes[firsts][is_kept])


def ends_of(reviews: Reviews) -> Ends:
    return _ends(reviews.rows.hashes, reviews.rows.sizes())


def merge_ends(a: Ends, b: Ends) -> Ends:
    return _ends(np.r_[a.hashes, b.hashes], np.r_[a.sizes, b.sizes])


class Excerpt(NamedTuple):
    """The rows at the two ends of the order, and those between them that stand for rare strata."""

    ends: Rows
    rare: Rows


def representatives_of(task: Task, rows: Rows) -> Rows:
    if not len(rows.texts):
        return rows
    representatives = Representatives()
    representatives.add(rows, task.strata(rows.targets))
    return representatives.rows()


def excerpt_of(reviews: Reviews, task: Task, bounds: AnyArray) -> Excerpt:
    def is_between(rows: Rows) -> AnyArray:
        return (bounds[0] < rows.hashes) & (rows.hashes < bounds[1])

    rows, rare = reviews.rows, representatives_of(task, reviews.rows)
    return Excerpt(rows.take(~is_between(rows)), rare.take(is_between(rare)))


def merge_excerpts(task: Task, a: Excerpt, b: Excerpt) -> Excerpt:
    ends, rare = Rows.stacked([a.ends, b.ends]), Rows.stacked([a.rare, b.rare])
    if len(rare.texts):
        rare = representatives_of(task, merge_copies(rare, task.groups))
    return Excerpt(ends, rare)


def condensed_targets(reviews: Reviews, task: Task) -> list[Rows]:
    """Return a few rows with no text, whose scores have the same mean and weight."""
    rows = task.usable(reviews.rows)
    blank = rows._replace(texts=np.zeros(len(rows.texts)), hashes=np.zeros_like(rows.hashes))
    return [merge_copies(blank, task.groups)] if len(rows.texts) else []


class SentTerms(NamedTuple):
    """Terms as they travel: compressed, and with their lengths in the narrowest type."""

    deflated: AnyArray
    lengths: Indices

    @classmethod
    def of(cls, terms: Terms) -> "SentTerms":
        deflated = zlib.compress(terms.utf8.tobytes(), zlib.Z_BEST_SPEED)
        return cls(np.frombuffer(deflated, np.uint8), _narrowed(np.diff(terms.starts)))

    def terms(self) -> Terms:
        utf8 = np.frombuffer(zlib.decompress(self.deflated.tobytes()), np.uint8)
        return Terms(utf8, np.r_[0, self.lengths.cumsum(dtype=np.int64)])


class SentCounts(NamedTuple):
    terms: SentTerms
    text_counts: Indices
    n_texts: int

    @classmethod
    def of(cls, counts: TermCounts) -> "SentCounts":
        return cls(SentTerms.of(counts.terms), _narrowed(counts.text_counts), counts.n_texts)

    def counts(self) -> TermCounts:
        text_counts, no_totals = self.text_counts.astype(np.int64), np.zeros(0, np.int64)
        return TermCounts(self.terms.terms(), text_counts, no_totals, self.n_texts)


def _narrowed(numbers: Indices) -> Indices:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def count_terms(reviews: Reviews, reading: Reading, limit: int) -> list[SentCounts]:
    if not len(reviews.rows.texts):
        return []
    counts = count_stream(reading, rebatch([reviews.rows], _COUNTED_AT_ONCE), limit, Monitor())
    common = repeated(counts, reading)
    if common.terms.size < _FEW_TERMS:
        common = pruned(counts, reading, _FEW_TERMS)
    return [SentCounts.of(pruned(common, reading, limit))]


def total_counts(parts: list[SentCounts]) -> TermCounts:
    return TermCounts.merged([part.counts() for part in parts], same_terms=False)


def merge_counts(
    reading: Reading, limit: int, a: list[SentCounts], b: list[SentCounts]
) -> list[SentCounts]:
    """Counts wait until there are too many, as a merge sorts all their terms."""
    if sum(len(part.text_counts) for part in a + b) <= 2 * limit:
        return a + b
    return [SentCounts.of(pruned(total_counts(a + b), reading, limit))]


def held_out_hashes(reviews: Reviews, task: Task, alpha: float, first_held: int) -> list[AnyArray]:
    """Return the hashes of the rows that `make_part` holds out."""
    rows = task.usable(reviews.rows.take(reviews.rows.hashes >= first_held))
    return [task.examples(rows, alpha)[0].hashes] if len(rows.texts) else []


def make_part(
    reviews: Reviews,
    features: tuple[SentTerms, Vector],
    reading: Reading,
    task: Task,
    alpha: float,
    first_held: int | None,
) -> Part:
    """The rows from the hash ``first_held`` on take part in the second stage only."""
    terms, emphasis = features
    assert isinstance(task.loss, SmoothLoss)
    rows = task.usable(reviews.rows)
    if not len(rows.texts):
        # A row of no cost stands in, so that the kernels have one.
        nothing = sp.csr_array((1, len(emphasis)), dtype=bool)
        return Part(nothing, np.ones((1, task.n_outputs)), np.zeros((2, 1)), task.loss, emphasis)
    rows, targets, costs = task.examples(rows, alpha)
    presence = find_terms(reading, Listed(Vocabulary(terms.terms())), rows)
    if presence.shape[0] < len(rows.texts):
        presence = presence[rows.text_numbers()]
    columns = np.column_stack([targets.column(score) for score in range(targets.n_scores)])
    costs = costs.clip(*COSTS)
    trains = True if first_held is None else rows.hashes < first_held
    return Part(presence, columns, np.array([costs * trains, costs]), task.loss, emphasis)
