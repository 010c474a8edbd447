"""Text in, a pretrained model's vector out."""

import os
from collections.abc import Iterable
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from steepest._base.estimator import Estimator, atomic
from steepest._base.fields import Fields, Part, Values
from steepest._base.monitor import Monitor, check_verbose
from steepest._base.parameters import refusal
from steepest._base.types import Block, Labels
from steepest._encoder import Name, Pretrained
from steepest.text._texts import Source, read_texts


class SentenceEncoder(TransformerMixin, Estimator):
    """Turn texts into the unit vectors of a pretrained model. It needs the extra ``encoder``.

    The model runs on ONNX Runtime. Its files say how its tokens' vectors are pooled, and how many
    tokens it reads at once. A longer text is cut into equal windows, whose vectors are averaged.
    Of a text past 1,024 tokens, the first and the last 512 are read.

    It needs no fit. Its first use settles which files it reads, and it refuses others from then on,
    also after it is saved and loaded.

    Parameters
    ----------
    name : str or path-like
        A folder, or else a name on the Hugging Face Hub, such as "Xenova/all-MiniLM-L6-v2". It
        holds ``tokenizer.json``, and ``onnx/model.onnx`` or ``model.onnx``.
    verbose : bool
        Show a progress bar.
    """

    _pretrained: Pretrained

    _saved_fields: ClassVar[Fields] = {"_pretrained": Part(Pretrained)}

    def __init__(self, name: Name, *, verbose: bool = False) -> None:
        self.name = name
        self.verbose = verbose

    @atomic
    def fit(self, X: Iterable[str] | None = None, y: object = None) -> Self:
        """Open the model, and download it if need be. The texts are not read.

        Parameters
        ----------
        X : iterable of str
            The texts, which are not needed.
        y : None
            Ignored.
        """
        check_verbose(self.verbose)
        self._pretrained = Pretrained.open(self._checked_name())
        return self

    def transform(self, X: Iterable[str]) -> Block:
        """Return a float32 row of unit length for each text. Copies are encoded once.

        Parameters
        ----------
        X : iterable of str
            The texts to turn into rows.
        """
        numbers: dict[str, int] = {}
        texts = read_texts("X", X, Source(), any_type=False)
        rows = [numbers.setdefault(text, len(numbers)) for text in texts]
        pretrained = self._open()
        with Monitor(self.verbose, "encoding", "texts", total=len(numbers)) as monitor:
            vectors = pretrained.encode(list(numbers), monitor)
        return vectors if len(numbers) == len(rows) else vectors[rows]

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Labels:
        """Return a name for each entry of a vector.

        Parameters
        ----------
        input_features : None
            Ignored.
        """
        size = self._open().network.size
        return np.array([f"sentenceencoder{entry}" for entry in range(size)], dtype=object)

    def _open(self) -> Pretrained:
        self._pretrained = self._open_aside()
        return self._pretrained

    def _open_aside(self) -> Pretrained:
        """Leave this object as it is, as a model must whose parameter it is."""
        if hasattr(self, "_pretrained"):
            return self._pretrained.renamed(self._checked_name())
        return Pretrained.open(self._checked_name())

    def _checked_name(self) -> Name:
        if not isinstance(self.name, str | os.PathLike):
            raise refusal("name", "a folder, or a name on the Hugging Face Hub", self.name)
        return self.name

    def _unkept_parameters(self) -> Values:
        return {"name": os.fspath(self._checked_name())}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags
