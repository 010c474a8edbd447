"""Reads the collection of texts that a user passes."""

import codecs
import reprlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp

from steepest._backends.text import are_strings
from steepest._base.parameters import check_choice, refusal
from steepest._io.files import opening

# A text, its bytes, a file, or whatever a user's own analyser takes.
Document: TypeAlias = Any


class _NotAFileError(ValueError, AttributeError):
    """Bad input, for which programs written for scikit-learn catch an AttributeError."""


class Source(NamedTuple):
    """Where each text comes from, and how its bytes are decoded."""

    input: str = "content"
    encoding: str = "utf-8"
    decode_error: str = "strict"


def check_source(input: str, encoding: str, decode_error: str) -> Source:
    try:
        codecs.lookup(encoding)
    except (LookupError, TypeError):
        raise refusal("encoding", "the name of an encoding", encoding) from None
    return Source(
        check_choice("input", input, ("content", "filename", "file")),
        encoding,
        check_choice("decode_error", decode_error, ("strict", "ignore", "replace")),
    )


def read_texts(
    name: str, texts: Iterable[Document], source: Source, any_type: bool
) -> Iterable[Document]:
    """Give each text as a string, or as it is if a user's function takes ``any_type``."""
    texts = check_collection(name, texts, any_type)
    if source.input == "content" and are_strings(texts):
        return texts
    return _decoded(name, texts, source, any_type)


def check_collection(name: str, texts: Iterable[Document], any_type: bool) -> Iterable[Document]:
    """Return the items of a collection, or of a table's one column."""
    if type(texts) is list:
        return texts
    if isinstance(texts, str | bytes):
        raise ValueError(f"{name} must be a list of texts, not one string. Wrap it: [text].")
    shape = getattr(texts, "shape", None)
    if not isinstance(texts, Iterable) or sp.issparse(texts) or shape == ():
        raise ValueError(f"{name} must be an iterable of texts, not {type(texts).__name__}.")
    if shape is None or len(shape) == 1 or (any_type and isinstance(texts, np.ndarray)):
        return texts
    if shape[1:] != (1,):
        raise ValueError(f"{name} has shape {shape}. Pass the one column that holds the texts.")
    return np.asarray(texts, dtype=object)[:, 0]


def _decoded(
    name: str, texts: Iterable[Document], source: Source, any_type: bool
) -> Iterator[Document]:
    in_place = source.input == "content"
    for row, text in enumerate(texts):
        if not (in_place and isinstance(text, str)):
            text = decode_text(f"{name}: row {row}", text, source, any_type)
        yield text


def decode_text(place: str, text: Document, source: Source, any_type: bool) -> Document:
    if text is None or (isinstance(text, float) and text != text):
        raise ValueError(f"{place} is {text}, not a text. Drop the row, or put '' there.")
    if source.input == "filename":
        if isinstance(text, int):
            raise ValueError(f"{place} is {text}, not the name of a file.")
        with opening(text, pipes=True) as opened:
            text = opened.stream.read()
    elif source.input == "file":
        try:
            read = text.read
        except AttributeError as error:
            message = f"{place} is {reprlib.repr(text)}, not an open file: {error}."
            raise _NotAFileError(message) from None
        text = read()
    if isinstance(text, bytes):
        try:
            return text.decode(source.encoding, source.decode_error)
        except UnicodeDecodeError as error:
            error.reason += f" ({place}; set encoding or decode_error)"
            raise
    if not (any_type or isinstance(text, str)):
        raise ValueError(f"{place} is {reprlib.repr(text)}, not a text.")
    return text
