"""Words with their vectors."""

import functools
import reprlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from steepest._base.blocks import row_blocks
from steepest._base.fields import Fields, Rebuilt, Values
from steepest._base.kinds import DATA, Items, Numbers
from steepest._base.parameters import check_choice, check_flag, check_integer, refusal
from steepest._base.types import Block, Floats, Indices, Integers, Vector
from steepest._io.files import FilePath
from steepest._validation.arrays import finite_array, real_view
from steepest.embedding import _evaluation, _formats
from steepest.embedding._evaluation import AnalogyScore, SimilarityScore

METHODS = ("cosine", "euclidean")
_DISTANCE_ROWS = 4096  # that are subtracted from a query at a time


def _nonzero(lengths: Floats) -> Floats:
    """Return divisors that leave a vector of zeros as it is."""
    return np.where(lengths == 0, 1, lengths)


class WordVectors(Rebuilt):
    """Words with their vectors: ``v[word]``, ``word in v`` and ``len(v)``.

    Parameters
    ----------
    words : sequence of str
        Each word once.
    matrix : array of shape (n_words, vector_size)
        It is copied, as float32, and is then read-only.

    Attributes
    ----------
    words : list of str
        The words, in the order of the rows of ``matrix``.
    matrix : ndarray of shape (n_words, vector_size)
        The vector of each word, as float32. It is read-only.

    Examples
    --------
    >>> v = WordVectors(["man", "woman", "king", "queen"], [[1, 0], [1, 1], [3, 0], [3, 1]])
    >>> v.analogy("man", "woman", "king", method="euclidean")
    [('queen', 0.0)]
    """

    _saved_fields: ClassVar[Fields] = {
        "words": Items(DATA, "words"),
        "matrix": Numbers("words", None),
    }

    def __init__(self, words: Iterable[str], matrix: ArrayLike) -> None:
        self._keep(words, finite_array("matrix", matrix, np.float32))

    def _keep(self, words: object, matrix: Floats) -> None:
        if isinstance(words, str) or not isinstance(words, Iterable):
            raise refusal("words", "a list of strings", words)
        listed = list(words)
        if not all(isinstance(word, str) for word in listed):
            raise refusal("words", "a list of strings", words)
        if matrix.ndim != 2 or len(matrix) != len(listed):
            raise ValueError(f"matrix has shape {matrix.shape}, for {len(listed)} words.")
        self.words: list[str] = list(map(str, listed))
        self._numbers = {word: i for i, word in enumerate(self.words)}
        if len(self._numbers) != len(listed):
            [(repeated, _)] = Counter(self.words).most_common(1)
            raise ValueError(f"words holds {repeated!r} twice.")
        matrix.flags.writeable = False
        self.matrix = matrix

    def _to_fields(self) -> Values:
        return {"words": self.words, "matrix": self.matrix}

    @classmethod
    def _from_fields(cls, fields: Values) -> Self:
        return cls._without_copy(fields["words"], np.asarray(fields["matrix"], np.float32))

    def __repr__(self) -> str:
        return f"<WordVectors: {len(self):,} words, {self.vector_size} dimensions>"

    @property
    def vector_size(self) -> int:
        """The number of dimensions."""
        return self.matrix.shape[1]

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and word in self._numbers

    def __getitem__(self, words: str | Iterable[str]) -> Floats:
        """Return a word's vector, or a row for each of several words."""
        if isinstance(words, str) or not isinstance(words, Iterable):
            return self.matrix[self.index(words)]
        return self.matrix[[self.index(word) for word in words]]

    def index(self, word: str) -> int:
        """Return the word's row. Raises KeyError if there is none.

        Parameters
        ----------
        word : str
            The word to look up. Its case matters.
        """
        if word not in self:
            known = isinstance(word, str) and word.lower() in self
            hint = f", but {word.lower()!r} has" if known else ""
            raise KeyError(f"{reprlib.repr(word)} has no vector{hint}")
        return self._numbers[word]

    @functools.cached_property
    def _lengths(self) -> Vector:
        return np.sqrt(np.einsum("ij,ij->i", self.matrix, self.matrix, dtype=np.float64))

    def _units(self, rows: int | Indices) -> Floats:
        lengths = self._lengths[rows][..., None]
        return (self.matrix[rows] / _nonzero(lengths)).astype(np.float32)

    def _cosines(self, queries: Block, limit: int | None = None) -> Block:
        """A vector of zeros has cosine zero with all."""
        lengths = np.linalg.norm(queries.astype(np.float64), axis=1, keepdims=True)
        units = (queries / _nonzero(lengths)).astype(np.float32)
        scores = units @ self.matrix[:limit].T
        scores /= _nonzero(self._lengths[:limit]).astype(np.float32)
        return scores

    def _analogy_scores(self, triples: Integers, method: str, limit: int | None = None) -> Block:
        """Return a row for each triple of words, highest at the best answer."""
        if method == "cosine":
            a, b, c = map(self._units, triples.T)
            return self._cosines(b - a + c, limit)
        a, b, c = self.matrix[triples.T].astype(np.float64)
        goals = b - a + c
        candidates = self.matrix[:limit]
        if len(goals) > 1:
            # This ranks as the distances do, which only a single question returns.
            return goals @ candidates.T - self._lengths[:limit] ** 2 / 2
        blocks = row_blocks(len(candidates), 1, entries=_DISTANCE_ROWS)
        distances = [np.linalg.norm(candidates[rows] - goals, axis=1) for rows in blocks]
        return -np.concatenate(distances)[None]

    def _best(self, scores: Vector, n: int, left_out: list[int]) -> list[tuple[str, float]]:
        count = min(check_integer("n", n, 0) + len(left_out), len(scores))
        threshold = np.partition(scores, -count)[-count]
        candidates = np.flatnonzero(scores >= threshold)
        order = np.argsort(-scores[candidates], kind="stable")[:count]
        best = [row for row in candidates[order].tolist() if row not in left_out]
        return [(self.words[row], float(scores[row])) for row in best[:n]]

    def similarity(self, a: str, b: str) -> float:
        """Return the cosine of two words.

        Parameters
        ----------
        a, b : str
            The words to compare.
        """
        cosine = self._units(self.index(a)) @ self._units(self.index(b))
        return float(np.clip(cosine, -1, 1))

    def most_similar(self, word: str | ArrayLike, n: int = 10) -> list[tuple[str, float]]:
        """Return the n words nearest to a word or a vector, with their cosines, best first.

        Parameters
        ----------
        word : str or array-like of shape (vector_size,)
            A word is left out of its own neighbours.
        n : int
            How many words to return.

        Returns
        -------
        list of (str, float)
            Each word with its cosine.
        """
        if isinstance(word, str):
            query = self[word]
            left_out = [self.index(word)]
        elif real_view("word", word).shape == (self.vector_size,):
            query = finite_array("word", word)
            left_out = []
        else:
            raise refusal("word", f"a word or a vector of {self.vector_size} numbers", word)
        (cosines,) = self._cosines(query[None])
        return self._best(cosines.clip(-1, 1), n, left_out)

    def analogy(
        self, a: str, b: str, c: str, n: int = 10, *, method: str = "cosine"
    ) -> list[tuple[str, float]]:
        """Return the best n answers to "a is to b as c is to what?", other than those three.

        By "cosine", a score is the cosine with b - a + c, each at unit length. By "euclidean", it
        is the distance from b - a + c as they are, and the least is first.

        Parameters
        ----------
        a, b, c : str
            The three words of the question.
        n : int
            How many answers to return.
        method : {"cosine", "euclidean"}
            How an answer is scored.

        Returns
        -------
        list of (str, float)
            Each answer with its score, the best first.
        """
        given = [self.index(word) for word in (a, b, c)]
        method = check_choice("method", method, METHODS)
        (scores,) = self._analogy_scores(np.array([given]), method)
        best = self._best(scores, n, given)
        return best if method == "cosine" else [(word, abs(score)) for word, score in best]

    def score_analogies(
        self,
        path: FilePath,
        *,
        method: str = "cosine",
        limit: int | None = 300_000,
        ignore_case: bool = True,
        encoding: str = "utf-8-sig",
    ) -> AnalogyScore:
        """Answer a file of questions such as questions-words.txt, from the first ``limit`` words.

        A question with an unknown word is skipped.

        Parameters
        ----------
        path : str or path-like
            Four words a line. A line that starts with a colon names a section.
        method : {"cosine", "euclidean"}
            As in `analogy`.
        limit : int or None
            How many of the first words count as known. None is all of them.
        ignore_case : bool
            Whether words that differ only in case count as one.
        encoding : str
            The encoding of the file.

        Returns
        -------
        AnalogyScore
            The accuracy, and the counts of the questions asked and skipped.
        """
        method = check_choice("method", method, METHODS)
        index = _evaluation.Index.of(self.words, limit, ignore_case)
        scores = functools.partial(self._analogy_scores, method=method, limit=limit)
        return _evaluation.score_analogies(path, encoding, index, scores)

    def score_similarity(
        self,
        path: FilePath,
        *,
        limit: int | None = 300_000,
        ignore_case: bool = True,
        encoding: str = "utf-8-sig",
    ) -> SimilarityScore:
        """Correlate cosines with a file of scored pairs such as WordSim-353 or SimLex-999.

        A pair with a word that is not among the first ``limit`` is skipped.

        Parameters
        ----------
        path : str or path-like
            A table with two columns of words and one of scores.
        limit : int or None
            How many of the first words count as known. None is all of them.
        ignore_case : bool
            Whether words that differ only in case count as one.
        encoding : str
            The encoding of the file.

        Returns
        -------
        SimilarityScore
            The correlations, and the counts of the pairs used and skipped.
        """
        index = _evaluation.Index.of(self.words, limit, ignore_case)
        return _evaluation.score_similarity(path, encoding, index, self._units)

    def save_word2vec_format(self, path: FilePath, binary: bool = False) -> None:
        """Write word2vec's text or binary format, whole or not at all.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        binary : bool
            Write the binary format instead of text.
        """
        binary = check_flag("binary", binary)
        _formats.write(path, self.words, self.matrix, header=True, binary=binary)

    def save_glove_format(self, path: FilePath) -> None:
        """Write GloVe's format, which is word2vec's text without its first line.

        Parameters
        ----------
        path : str or path-like
            The file to write.
        """
        _formats.write(path, self.words, self.matrix, header=False, binary=False)

    @classmethod
    def load_word2vec_format(
        cls,
        path: FilePath,
        binary: bool = False,
        *,
        limit: int | None = None,
        encoding: str = "utf-8-sig",
        errors: str = "strict",
    ) -> Self:
        """Read word2vec's text or binary format, or only its first ``limit`` words.

        Parameters
        ----------
        path : str or path-like
            The file to read.
        binary : bool
            Whether the file is in the binary format.
        limit : int, optional
            The most words to read. By default all of them.
        encoding : str
            The encoding of the file.
        errors : {"strict", "ignore", "replace"}
            What becomes of bytes that are not text in that encoding.
        """
        form = "binary" if check_flag("binary", binary) else "text"
        return cls._without_copy(*_formats.read(path, form, limit, encoding, errors))

    @classmethod
    def load_glove_format(
        cls,
        path: FilePath,
        *,
        limit: int | None = None,
        encoding: str = "utf-8-sig",
        errors: str = "strict",
    ) -> Self:
        """Read GloVe's format, or only its first ``limit`` words.

        Parameters
        ----------
        path : str or path-like
            The file to read.
        limit : int, optional
            The most words to read. By default all of them.
        encoding : str
            The encoding of the file.
        errors : {"strict", "ignore", "replace"}
            What becomes of bytes that are not text in that encoding.
        """
        return cls._without_copy(*_formats.read(path, "glove", limit, encoding, errors))

    @classmethod
    def _without_copy(cls, words: list[str], matrix: Block) -> Self:
        vectors = cls.__new__(cls)
        vectors._keep(words, matrix)
        return vectors
