"""Which column a term has: its place in a vocabulary, or its hash."""

import dataclasses
from collections.abc import Iterable
from typing import ClassVar, Self, TypeAlias

import numpy as np

from steepest._backends import text as kernels
from steepest._backends.text import Analyzer, Terms, Text, Vocabulary
from steepest._base.fields import Fields, Rebuilt, Values
from steepest._base.kinds import COUNT, Integers
from steepest._base.types import Indices

_FLAG = np.dtype(bool)
_WHOLE_TOKENS = Analyzer("token", False, False, False, 1, 1, Terms.of([]))


class _Named(Rebuilt):
    """A file holds the terms' lengths, which mostly take a byte each."""

    vocabulary: Vocabulary

    _saved_fields: ClassVar[Fields] = {"utf8": Integers(None), "lengths": Integers(None)}

    def _to_fields(self) -> Values:
        utf8, starts = self.vocabulary.terms
        lengths = np.diff(starts)
        fields = vars(self) | {"utf8": utf8}
        del fields["vocabulary"]
        return fields | {"lengths": lengths.astype(np.min_scalar_type(lengths.max(initial=0)))}

    @classmethod
    def _from_fields(cls, fields: Values) -> Self:
        starts = np.r_[0, np.cumsum(fields.pop("lengths"), dtype=np.int64)]
        terms = Terms(fields.pop("utf8"), starts).checked()
        return cls(**fields | {"vocabulary": Vocabulary(terms)})


@dataclasses.dataclass(frozen=True)
class Listed(_Named):
    """Each term has a column of its own, and no other term has one."""

    vocabulary: Vocabulary

    @property
    def n_columns(self) -> int:
        return self.vocabulary.terms.size

    def find(self, analyzer: Analyzer, items: Iterable[Text]) -> tuple[Indices, Indices]:
        """Return the indptr and the indices of a CSR matrix, of the columns that texts hold."""
        return kernels.count_known(analyzer, items, self.vocabulary, _FLAG)[:2]


@dataclasses.dataclass(frozen=True)
class Hashed(_Named):
    """Terms share columns by their hashes. Some common ones are kept, for `top_words` to list."""

    n_columns: int
    vocabulary: Vocabulary

    _saved_fields: ClassVar[Fields] = {"n_columns": COUNT}

    def find(self, analyzer: Analyzer, items: Iterable[Text]) -> tuple[Indices, Indices]:
        """Return the indptr and the indices of a CSR matrix, of the columns that texts hold."""
        return kernels.count_hashed(analyzer, items, self.n_columns, False, _FLAG)[:2]


Index: TypeAlias = Listed | Hashed


def columns_of(index: Index, terms: list[str]) -> Indices:
    """Return each term's column, or -1."""
    indptr, found = index.find(_WHOLE_TOKENS, ([term] for term in terms))
    columns = np.full(len(terms), -1)
    columns[np.diff(indptr) > 0] = found
    return columns
