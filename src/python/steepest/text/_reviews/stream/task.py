"""What differs between streams of scores and streams of labels."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol, Self

from steepest._backends.sparse import Products
from steepest._base.types import AnyArray, Block, Csr, Indices, Vector
from steepest.linear._losses.base import Loss
from steepest.linear._solvers.dual.targets import Targets as EngineTargets
from steepest.text._reviews.contract import Features, Settings, Targets, Trained, Tuning
from steepest.text._reviews.corpus import Corpus
from steepest.text._reviews.stream.rows import Rows


class Fit(NamedTuple):
    """What the descent finds, in the units of the task's examples."""

    features: Features
    weights: Block
    intercepts: Vector
    alpha: float


class Task(Protocol):
    """The methods are in the order in which a fit first calls them."""

    loss: Loss

    def store(self, targets: Targets, weights: Vector, first_row: int) -> AnyArray:
        """Take note of a batch, and return an array with an entry for each of its rows."""

    def merge(self, other: Self) -> None:
        """Take note of the batches that another task has stored."""

    def groups(self, targets: AnyArray) -> Indices:
        """Number stored targets, so that copies of a text whose numbers agree may be merged."""

    def strata(self, targets: AnyArray) -> Csr:
        """Return a column for each kind of row that a sample must not miss."""

    @property
    def n_outputs(self) -> int: ...

    def screen(self, settings: Settings, sample: Rows) -> None:
        """Decide from a sample which rows are usable."""

    def tune_sample(self, settings: Settings, sample: Rows) -> Tuning:
        """Run the search of the trainer that works in memory."""

    def usable(self, rows: Rows) -> Rows:
        """Leave out the rows that teach nothing."""

    def serves(self, trained: Trained) -> bool:
        """Whether the model of a sample that is the whole stream is the model that is wanted."""

    def squared_emphasis(self, corpus: Corpus, rows: Rows, presence: Products) -> Vector:
        """The corpus has the distinct texts of the rows."""

    def mean_targets(self, stream: Iterable[Rows]) -> Vector:
        """Return the mean of each output's targets, from which its intercept starts."""

    def examples(self, rows: Rows, alpha: float) -> tuple[Rows, EngineTargets, Vector]:
        """Return the rows to step on, with their targets and costs."""

    def finish(self, fit: Fit, held_out: Rows, outputs: Block) -> Trained:
        """Give the fit its head, and judge it by its outputs for the distinct held-out texts."""

    def as_given(self, targets: AnyArray) -> AnyArray:
        """Return stored targets in the form of predictions."""
