"""The layer that turns word ids into vectors."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from steepest._backends.neural.plan import ANY_LENGTH, IDS, Draw, Parameter, Shape, Stage
from steepest._base.blocks import row_blocks
from steepest._base.draws import random_key
from steepest._base.parallel import parallel_map
from steepest._base.parameters import check_flag, check_integer, refusal
from steepest._base.types import Floats
from steepest._validation.arrays import finite_array
from steepest.neural._graph import Graph
from steepest.neural._ids import MAX_WORDS
from steepest.neural._layers.base import MAX_SIZE, Layer, ShapeError

if TYPE_CHECKING:
    from steepest.embedding import WordVectors

# Small, so that a rare word's vector is soon more what it has learnt than what was drawn.
_START_BOUND = 0.05
_DRAWS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Embedding(Layer):
    """A vector for each word. It is the first layer, and takes rows of integer ids.

    The id 0 is padding, which this layer and all later ones leave out. A step moves only the
    vectors of the words in its batch.

    Parameters
    ----------
    n_words : int, optional
        The ids go from 0 to ``n_words - 1``. By default, `fit` takes the largest id in X plus one.
    size : int
        The length of each vector.
    vectors : array of shape (n_words, size), optional
        The vectors to start from. By default they are small and random.
    frozen : bool
        Keep the vectors as they start.

    Examples
    --------
    >>> from steepest.neural import GlobalAvgPool, Network
    >>> words = Embedding(3, 1, vectors=[[0], [10], [20]])
    >>> Network([words, GlobalAvgPool()], random_state=0).forward([[1, 2, 0], [0, 2, 0]]).tolist()
    [[15.0], [20.0]]
    """

    n_words: int | None = None
    size: int = 64
    vectors: ArrayLike | None = field(default=None, kw_only=True, repr=False, compare=False)
    frozen: bool = field(default=False, kw_only=True)
    _takes_ids = True

    @classmethod
    def from_vectors(
        cls, vectors: "WordVectors", vocabulary: Mapping[str, int], *, frozen: bool = False
    ) -> Self:
        """Return a layer that starts from these vectors. A word that has none starts at zero.

        Parameters
        ----------
        vectors : WordVectors
            The trained vectors, such as a `Word2Vec`'s ``vectors_``.
        vocabulary : dict
            The id of each word, from 1 up, such as a `TokenVectorizer`'s ``vocabulary_``.
        frozen : bool
            Keep the vectors as they start.
        """
        from steepest.embedding import WordVectors  # few networks need that package

        if not isinstance(vectors, WordVectors):
            raise refusal("vectors", "WordVectors, such as a Word2Vec's vectors_", vectors)
        if not isinstance(vocabulary, Mapping):
            raise refusal("vocabulary", "a dict of words and their ids", vocabulary)
        for word, number in vocabulary.items():
            check_integer(f"vocabulary[{word!r}]", number, high=MAX_WORDS - 1)
        known = [word for word in vocabulary if word in vectors]
        if not known:
            raise ValueError("No word of the vocabulary has a vector.")
        table = np.zeros((max(vocabulary.values()) + 1, vectors.vector_size), np.float32)
        table[[vocabulary[word] for word in known]] = vectors[known]
        return cls(len(table), vectors.vector_size, vectors=table, frozen=frozen)

    def __post_init__(self) -> None:
        n_words, size = self._check()
        if self.vectors is None:
            return
        is_single = getattr(self.vectors, "dtype", None) == np.float32
        vectors = finite_array("vectors", self.vectors, np.float32 if is_single else np.float64)
        if vectors.shape != (n_words, size):
            raise ValueError(
                f"vectors has shape {vectors.shape}, but n_words and size are {(n_words, size)}."
            )
        object.__setattr__(self, "vectors", vectors)

    def _check(self) -> tuple[int | None, int]:
        check_flag("frozen", self.frozen)
        size = check_integer("size", self.size, high=MAX_SIZE)
        if self.n_words is None:
            return None, size
        return check_integer("n_words", self.n_words, high=MAX_WORDS), size

    def _start(self, table: Floats, draw: Draw) -> None:
        words = table[1:]
        if self.vectors is not None:
            words[:] = np.asarray(self.vectors)[1:]
            return
        # With a stream of its own, unused rows at the table's end change no other draw.
        key = random_key(draw.source)

        def fill(rows: slice) -> None:
            # The stream gives two numbers at each step.
            n_steps, n_spare = divmod(rows.start * words.shape[1], 2)
            stream = np.random.Generator(np.random.PCG64(key).advance(n_steps))
            stream.random(n_spare, np.float32)
            words[rows] = (stream.random(words[rows].shape, np.float32) - 0.5) * (2 * _START_BOUND)

        parallel_map(fill, list(row_blocks(*words.shape, entries=_DRAWS_AT_ONCE)))

    def _stage(self, shape: Shape) -> Stage:
        if shape != IDS:
            raise ShapeError("the ids in X. Make it the first layer")
        n_words, size = self._check()
        if n_words is None:
            raise ValueError(
                "Embedding needs its n_words, since only fit sees all the ids. With a "
                "TokenVectorizer, that is its n_words_."
            )
        table = Parameter("vectors", (n_words, size), self._start, penalized=True, lazy=True)
        return Stage("embedding", shape, (ANY_LENGTH, size), {"frozen": self.frozen}, (table,))

    def _onnx(self, graph: Graph, stage: Stage, x: str) -> str:
        """Move each row's words to its front, and mask the rest."""
        (table,) = graph.parameters(stage)
        is_word = graph.node("Not", graph.node("Equal", x, np.int64(0)))
        ranks = graph.node("Cast", is_word, to=graph.onnx.TensorProto.INT64)
        width = graph.node("Shape", x, start=1)
        # TopK keeps equal values in their order.
        order = f"{ranks}_order"
        graph.nodes.append(
            graph.onnx.helper.make_node("TopK", [ranks, width], [f"{ranks}_sorted", order])
        )
        graph.mask = graph.node("GatherElements", is_word, order, axis=1)
        ids = graph.node("GatherElements", x, order, axis=1)
        # Gather would count a negative id from the end, but it refuses one that is too large.
        ids = graph.node("Where", graph.node("Less", ids, np.int64(0)), np.int64(len(table)), ids)
        return graph.node("Gather", table, ids)
