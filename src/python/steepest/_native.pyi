"""The C++ extension. A kernel's definition is its namesake in _backends/<family>/reference.py."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from steepest._backends.agents.deep import ReplayBatch, RolloutBatch, UpdatePlan
from steepest._backends.agents.tabular import LearningSettings, TransitionArrays
from steepest._backends.bellman import BackupFields, KeptFields, RowsFields, SortedFields
from steepest._backends.bellman.model import Model, Source
from steepest._backends.boltzmann import StepArguments
from steepest._backends.coordinate import Aim, PathOptions, Paths, Quadratic
from steepest._backends.dual import DualProblem, DualState, Schedule
from steepest._backends.embedding import SentenceArguments
from steepest._backends.equations import Chain as ChainRows
from steepest._backends.graph import ModelFields, Window
from steepest._backends.kmeans import Points
from steepest._backends.markov import Chain
from steepest._backends.neural import Inputs
from steepest._backends.neural.memory import Model as NeuralModel
from steepest._backends.neural.plan import Goal, Optimizer
from steepest._backends.sgd import (
    Course,
    CsrRows,
    Loss,
    Models,
    Rates,
    RecordFields,
    Rescaling,
    Steps,
    Task,
)
from steepest._backends.smooth import Losses, Plan, Rows
from steepest._backends.sparse import CsrArrays
from steepest._backends.stream import Banding, Duals
from steepest._backends.stream import Batch as StreamBatch
from steepest._backends.stream import Model as StreamModel
from steepest._backends.stream import Plan as StreamPlan
from steepest._backends.text import Terms, Text
from steepest._backends.topics import GibbsState, TreeArguments
from steepest._base.types import AnyArray, Block, Floats, Indices, Integers, Mask, Vector

compiler: str
c_api: object

def supported_isas() -> list[str]: ...
def select_isa(name: str, /) -> None: ...
def active_isa() -> str: ...
def thread_count() -> int: ...
def own_threads() -> int: ...
def set_process_threads(count: int, /) -> None: ...
def set_own_threads(count: int, /) -> None: ...
def run_tasks(n_tasks: int, task: Callable[[int], object], /) -> None: ...
def set_rehearsing(active: bool, /) -> None: ...
def rehearsed_jobs() -> int: ...
def rehearsal_savings() -> float: ...

# agents

def temporal_differences(
    process: TransitionArrays,
    settings: LearningSettings,
    q: Vector,
    visits: Vector,
    episode: Vector,
    first: int,
    last: int,
    /,
) -> tuple[Vector, Indices]: ...
def q_steps(net: NeuralModel, replay: ReplayBatch, plan: UpdatePlan, double: bool, /) -> float: ...
def policy_steps(
    actor: NeuralModel,
    critic: NeuralModel,
    rollout: RolloutBatch,
    plan: UpdatePlan,
    clip: float,
    entropy: float,
    /,
) -> list[float]: ...

# bellman

class Tiling: ...

def sort_pairs(states: Indices, actions: Indices, n_states: int, /) -> SortedFields | None: ...
def keep_pairs(
    first_pair: Indices,
    actions: Indices | None,
    rewards: Vector,
    rows: Indices | None,
    allowed: Mask | None,
    terminal: Mask,
    n_rows: int,
    sign: float,
    /,
) -> KeptFields: ...
def share_rows(
    sources: Sequence[Source], rows: Indices | None, n_columns: int, /
) -> tuple[Indices, Indices] | None: ...
def gather_rows(
    sources: Sequence[Source], rows: Indices | None, n_columns: int, tolerance: float, /
) -> RowsFields: ...
def action_values(model: Model, values: Vector, /) -> Vector: ...
def shaped_rewards(model: Model, rates: Vector, inside: Mask, weight: float, /) -> Vector: ...
def arrange(model: Model, /) -> Tiling: ...
def backup(model: Model, values: Vector, detail: int, tiling: Tiling | None, /) -> BackupFields: ...
def walk(
    model: Model, weights: Vector, starts: Indices, n_steps: int, key: int, /
) -> tuple[Integers, Integers]: ...

# boltzmann

def contrastive_steps(*arguments: *StepArguments) -> None: ...
def unit_chances(fields: Block, bias: Vector, /) -> None: ...

# buffet

def buffet_sweep(
    X: Block,
    owned: Mask,
    alpha: float,
    noise_variance: float,
    feature_variance: float,
    key: int,
    position: int,
    /,
) -> None: ...

# coordinate

class Columns:
    def multiply(self, vectors: Block, /) -> Block: ...
    def multiply_transposed(self, vectors: Block, /) -> Block: ...
    def squares(self, weights: Vector, /) -> Vector: ...
    def absolute_sums(self, weights: Vector, /) -> Vector: ...
    def some_columns(self, chosen: Indices, /) -> Columns: ...
    def newton_step(
        self,
        quadratic: Quadratic,
        penalty: tuple[float, float, bool],
        places: Indices,
        model: Block,
        aim: Aim,
        /,
    ) -> None: ...
    def lasso_paths(
        self, paths: Paths, options: PathOptions, held_out: Block | None, /
    ) -> tuple[Floats, Block, Indices, Mask]: ...

def sparse_columns(
    starts: Indices, indices: Indices, values: Vector, n_columns: int, /
) -> Columns: ...
def dense_columns(transposed: Block, origins: Vector, /) -> Columns: ...

# dual

def dual_solve(
    A: PackedMatrix, problem: DualProblem, schedule: Schedule, state: DualState, /
) -> tuple[Vector, Vector, Indices]: ...

# embedding

def train_sentences(*arguments: *SentenceArguments) -> tuple[float, int]: ...

# equations

class ChainFactors: ...

def factor_chain(
    chain: ChainRows, threshold: float, relaxation: float, max_work: int, max_entries: int, /
) -> tuple[ChainFactors | None, int, int]: ...
def bicgstab(
    chain: ChainRows,
    factors: ChainFactors | None,
    right: Vector,
    start: Vector,
    goal: float,
    max_products: int,
    /,
) -> tuple[Vector, float, float, int]: ...

# gaussians

def score_gaussians(
    X: Block, means: Block, factors: Floats, offsets: Vector, normalize: bool, /
) -> tuple[Block, Vector]: ...
def weighted_moments(X: Block, weights: Block, centres: Block, full: bool, /) -> Floats: ...

# graph

def gauss_seidel(model: Model, values: Vector, order: Indices, window: Window, /) -> float: ...
def search_backward(
    model: Model, usable: Mask, seeds: Indices, share: float, rule: str, /
) -> tuple[Indices, Indices]: ...
def search_by_levels(
    model: Model, usable: Mask, seeds: Indices, share: float, /
) -> tuple[Indices, Indices, int]: ...
def strong_components(
    model: Model, usable: Mask | None, limit: int, /
) -> tuple[Indices, Indices]: ...
def solve_components(model: Model, values: Vector, order: Indices, starts: Indices, /) -> None: ...
def sweep_in_order(model: Model, values: Vector, order: Indices, /) -> None: ...
def search_forward(model: Model, widest: int, /) -> Indices: ...
def permute_states(model: Model, order: Indices, /) -> ModelFields: ...
def keep_states(model: Model, inside: Mask, /) -> ModelFields: ...

# improvement

def policy_rounds(
    model: Model,
    values: Vector,
    best: Vector,
    choices: Indices,
    gaps: Vector,
    nearness: float,
    goal: float,
    max_work: float,
    effort: float,
    /,
) -> tuple[Vector, float, int]: ...

# kmeans

def choose_seeds(X: Points, weights: Vector, first: float, draws: Block, /) -> Indices: ...
def run_lloyd(
    X: Points, weights: Vector, centres: Block, max_iter: int, tol: float, /
) -> tuple[Indices, float, int, str]: ...
def nearest_centres(X: Points, centres: Block, /) -> tuple[Indices, Vector]: ...
def centre_distances(X: Points, centres: Block, /) -> Block: ...
def move_to_means(X: Points, weights: Vector, labels: Indices, centres: Block, /) -> None: ...

# labels

def label_gains(
    indptr: Indices,
    indices: Indices,
    n_terms: int,
    label_starts: Indices,
    texts: Indices,
    weights: Vector,
    priors: Vector,
    /,
) -> Vector: ...
def logistic_curve_loss(
    margins: Block, truth: Block, counts: Vector, shifts: Vector, slopes: Vector, /
) -> Vector: ...
def softmax_curve_loss(
    margins: Block, truth: Block, counts: Vector, shifts: Vector, slope: float, bend: float, /
) -> Vector: ...

# logistic

def centred_scores(X: Block, means: Vector, vectors: Block, /) -> Block: ...
def centred_sums(X: Block, means: Vector, factors: Block, squared: bool, /) -> Block: ...
def sampled_gram(X: Block, shift: Vector, rows: Indices, roots: Vector, /) -> Block: ...
def upper_factor(gram: Block, /) -> tuple[Block, bool]: ...
def solve_factored(uppers: list[Block], vectors: list[Vector], /) -> None: ...
def softmax_terms(
    scores: Block, targets: Indices, is_by_class: bool, /
) -> tuple[Vector, Block]: ...
def hessian_product(
    X: Block,
    means: Vector | None,
    vectors: Block,
    offsets: Vector,
    probabilities: Block,
    weights: Vector,
    /,
) -> tuple[Block, Vector]: ...

# squares

def sparse_gram(
    indptr: Indices, indices: Indices, data: Vector, n_columns: int, roots: Vector, of_rows: bool, /
) -> Block: ...
def residual_sums(X: Block, y: Block, weights: Vector, model: Block, /) -> Block: ...
def lawson_hanson(
    columns: Block,
    target: Vector,
    least_slopes: Vector,
    least_distances: Vector,
    max_solves: int,
    /,
) -> tuple[Vector, int, bool]: ...

# gram

def shifted_gram(
    X: Block, shift: Vector, roots: Vector | None, extra: Block | None, /
) -> Block: ...

# manifold

def spatial_order(points: Block, leaf: int, /) -> Indices: ...
def nearest_neighbors(
    queries: Block, points: Block, order: Indices, k: int, n_probes: int, /
) -> tuple[Integers, Block]: ...
def shortest_paths(
    indptr: Indices, indices: Indices, lengths: Vector, sources: Indices, /
) -> Block: ...
def calibrate(distances: Block, perplexity: float, /) -> Block: ...
def attraction(
    indptr: Indices,
    indices: Indices,
    weights: Vector,
    targets: Block,
    sources: Block,
    with_loss: bool,
    /,
) -> tuple[Block, float]: ...
def repulsion(
    targets: Block, target_order: Indices, sources: Block, source_order: Indices, angle: float, /
) -> tuple[Block, Vector]: ...
def step_map(
    Y: Vector,
    step: Vector,
    gains: Vector,
    gradient: Vector,
    momentum: float,
    rate: float,
    limit: float,
    /,
) -> bool: ...

# markov

def forward_backward(chain: Chain, scaled: bool, with_counts: bool, /) -> tuple[Floats, ...]: ...
def viterbi(chain: Chain, /) -> tuple[Vector, Indices]: ...

# neural

class Engine:
    def __init__(self, model: NeuralModel, /) -> None: ...
    def predict(self, X: Inputs, /) -> Block: ...
    def forward(self, X: Inputs, training: bool, key: int, /) -> Block: ...
    def recall(self, X: Inputs, outputs: Block, /) -> None: ...
    def backward(
        self, gradient: Floats, accumulate: bool, input_wanted: bool, /
    ) -> Block | None: ...
    def update(self, optimizer: Optimizer, rate: float, t: int, unit: float, /) -> None: ...
    def descend(
        self,
        aim: Goal | Block,
        unit: float,
        optimizer: Optimizer | None,
        rate: float,
        t: int,
        input_wanted: bool,
        /,
    ) -> tuple[float, Block]: ...
    def accumulate(
        self, X: Inputs, goal: Goal, rows: Indices, batch_size: int, unit: float, /
    ) -> float: ...
    def train(
        self,
        X: Inputs,
        goal: Goal,
        optimizer: Optimizer,
        order: Indices,
        batch_size: int,
        rates: Vector,
        n_steps: int,
        key: int,
        /,
    ) -> tuple[float, float]: ...

# random

def random_bits(key: int, start: int, size: int, /) -> Indices: ...
def random_permutation(key: int, start: int, size: int, /) -> Indices: ...

# sgd

class PaddedRows:
    @property
    def n_columns(self) -> int: ...

def pad_rows(A: CsrRows, order: Indices, /) -> PaddedRows: ...
def sgd_descend(
    A: Block | CsrRows | PackedMatrix | PaddedRows,
    loss: Loss,
    task: Task,
    rule: Steps,
    models: Models,
    course: Course,
    rates: Rates,
    /,
) -> RecordFields: ...
def sgd_descend_rescaled(
    A: Block | CsrRows | PackedMatrix | PaddedRows,
    loss: Loss,
    task: Task,
    rule: Steps,
    models: Models,
    course: Course,
    plan: Rescaling,
    /,
) -> RecordFields: ...
def sgd_epoch(
    A: Block | CsrRows | PackedMatrix | PaddedRows,
    loss: Loss,
    task: Task,
    steps: Steps,
    models: Models,
    rate_factors: Vector,
    /,
) -> Block: ...

# smooth

def minimise_smooth(
    X: Rows,
    means: Vector,
    losses: Losses,
    l2: float,
    fit_intercept: bool,
    plan: Plan,
    model: Vector,
    /,
) -> tuple[float, float, int]: ...

# sparse

class PackedMatrix:
    def __init__(
        self, indptr: Indices, indices: Indices, data: Vector, n_columns: int, transpose: bool, /
    ) -> None: ...
    def multiply(self, vectors: Block, /) -> Block: ...
    def multiply_transposed(self, vectors: Block, squared: bool = False) -> Block: ...
    def scale(self, rows: Vector, columns: Vector, /) -> None: ...
    def row_squares(self) -> Vector: ...
    def multiply_gram(
        self, vectors: Block, weights: Block, offsets: Vector, /
    ) -> tuple[Block, Vector]: ...

def inspect_indices(indptr: Indices, indices: Indices, n_columns: int, /) -> str: ...
def score_rows(indptr: Indices, indices: Indices, data: Vector, weights: Block, /) -> Block: ...
def sparse_dot(
    a_indices: Indices, a_data: Vector, b_indices: Indices, b_data: Vector, /
) -> float: ...

# stream

def encode_strings(strings: tuple[str, ...], /) -> tuple[Indices, Indices]: ...
def decode_strings(utf8: Indices, starts: Indices, /) -> list[str]: ...
def find_signs(utf8: Indices, starts: Indices, signs: Indices, /) -> AnyArray: ...
def cut_into_bands(
    indptr: Indices, columns: Indices, order: Indices, banding: Banding, squares: Floats, /
) -> tuple[Indices, Indices, Vector, Vector]: ...
def step_on_bands(
    model: StreamModel, batch: StreamBatch, plan: StreamPlan, duals: Duals, /
) -> tuple[Indices, Indices, Vector, float]: ...
def multiply_sums(model: StreamModel, indptr: Indices, columns: Indices, /) -> Block: ...

# vectors

def multiply_entries(a: Floats, b: Floats, out: Floats, /) -> None: ...
def combine_entries(a: Floats, b: Floats, c: Floats, d: Floats, out: Floats, /) -> None: ...
def column_dots(a: Block, b: Floats, /) -> Vector: ...
def absolute_sum(values: Vector, /) -> float: ...
def log_loss_terms(scores: Vector, targets: Vector, /) -> tuple[Vector, Vector]: ...
def log_loss_gaps(scores: Vector, duals: Vector, targets: Vector, /) -> Vector: ...
def all_finite(values: Vector, /) -> bool: ...

# text

class Analyzer:
    def __init__(
        self,
        unit: str,
        normalize: bool,
        lowercase: bool,
        single_letters: bool,
        min_n: int,
        max_n: int,
        stop_words: Terms,
        stem_lengths: tuple[int, ...],
        characters: str,
        character_sizes: tuple[int, int],
        n_fields: int,
        /,
    ) -> None: ...

class TermIndex:
    def __init__(self, terms: Terms, /) -> None: ...

class Tally:
    terms: tuple[Indices, Indices]
    text_counts: Indices
    totals: Indices
    n_texts: int
    def take_matrix(self, columns: Indices, dtype: np.dtype[np.generic], /) -> CsrArrays: ...

def count_terms(
    analyzer: Analyzer, texts: Iterable[Text], keep_rows: bool, keep_totals: bool, /
) -> Tally: ...
def count_known(
    analyzer: Analyzer, texts: Iterable[Text], index: TermIndex, dtype: np.dtype[np.generic], /
) -> CsrArrays: ...
def number_terms(
    analyzer: Analyzer, texts: Iterable[Text], index: TermIndex, /
) -> tuple[Indices, Indices]: ...
def count_hashed(
    analyzer: Analyzer,
    texts: Iterable[Text],
    n_columns: int,
    signed: bool,
    dtype: np.dtype[np.generic],
    /,
) -> CsrArrays: ...
def score_texts(
    analyzer: Analyzer,
    texts: Iterable[Text],
    index: TermIndex | None,
    weights: Block,
    emphasis: Block,
    scales: Vector | None,
    /,
) -> Block: ...
def unique_terms(terms: Terms, /) -> tuple[tuple[Indices, Indices], Indices]: ...
def merge_counts(
    parts: Sequence[tuple[Terms, Indices, Indices]], keep_totals: bool, /
) -> tuple[tuple[Indices, Indices], Indices, Indices]: ...
def take_segments(
    values: Indices, starts: Indices, places: Indices, /
) -> tuple[Indices, Indices]: ...
def choose_columns(keys: Indices, /) -> tuple[Indices, Indices]: ...
def are_strings(items: list[object], /) -> bool: ...
def checksum_terms(terms: Terms, /) -> Indices: ...
def sum_bytes(terms: Terms, values: Indices, /) -> Indices: ...
def kinds_of_terms(terms: Terms, /) -> Indices: ...
def weigh_counts(
    indptr: Indices,
    indices: Indices,
    data: Vector,
    logarithmic: bool,
    saturation: tuple[float, float, float] | None,
    column_weights: Vector | None,
    norm: int,
    /,
) -> None: ...

# topics

def arrange_tokens(
    indptr: Indices,
    indices: Indices,
    data: Vector,
    document_parts: Indices,
    word_parts: Indices,
    n_parts: int,
    /,
) -> tuple[Indices, Indices, Indices]: ...
def count_tokens(state: GibbsState, /) -> None: ...
def gibbs_sweep(state: GibbsState, position: int, /) -> None: ...
def infer_mixtures(
    indptr: Indices,
    indices: Indices,
    data: Vector,
    weights: Block,
    mixtures: Block,
    prior: float,
    tol: float,
    max_iter: int,
    plain: bool,
    with_counts: bool,
    /,
) -> tuple[Vector, Block]: ...
def tree_sweep(*arguments: *TreeArguments) -> None: ...
