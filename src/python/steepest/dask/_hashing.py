"""Hashed counts of the texts in a Dask collection."""

import copy
from collections.abc import Iterable
from typing import Any, Self

from sklearn.base import BaseEstimator

from steepest import text
from steepest.dask._collections import is_lazy, map_rows
from steepest.dask._lazy import Distributed
from steepest.text._texts import Document


class HashingVectorizer(Distributed, text.HashingVectorizer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """`steepest.text.HashingVectorizer` for a Dask bag, series or array of texts.

    Parameters
    ----------
    input, encoding, decode_error, strip_accents : object
        As in `steepest.text.HashingVectorizer`.
    lowercase, preprocessor, tokenizer, stop_words : object
        As in `steepest.text.HashingVectorizer`.
    token_pattern, ngram_range, analyzer, n_features : object
        As in `steepest.text.HashingVectorizer`.
    binary, norm, alternate_sign, dtype : object
        As in `steepest.text.HashingVectorizer`.

    Examples
    --------
    >>> import dask.array as da
    >>> texts = da.from_array(["good film", "bad film"], chunks=1)
    >>> HashingVectorizer(n_features=2**10).transform(texts).compute().shape
    (2, 1024)
    """

    def _shallow(self) -> BaseEstimator:
        local = super()._shallow()
        if self._overrides_hooks():
            # The ordinary class lacks a subclass's hooks, and the analyzer calls them all.
            local.build_analyzer = copy.copy(self).build_analyzer
        return local

    def fit(self, X: Iterable[Document] | None = None, y: object = None) -> Self:
        """Check the parameters. The texts are not read.

        Parameters
        ----------
        X : Dask bag, series or array of str, or iterable of str
            The texts, which are not needed.
        y : None
            Ignored.
        """
        return super().fit(None if is_lazy(X) else X)

    def transform(self, X: Iterable[Document]) -> Any:
        """Return a lazy array whose blocks are CSR matrices.

        Parameters
        ----------
        X : Dask bag, series or array of str, or iterable of str
            The texts to turn into rows.
        """
        local = self._shallow()
        if not is_lazy(X):
            return local.transform(X)
        return map_rows(local.transform, X, local.transform([]))
