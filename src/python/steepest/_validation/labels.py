"""Class labels and class weights."""

from collections.abc import Mapping

import numpy as np
import scipy.sparse as sp
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from steepest._base.parameters import check_number, refusal
from steepest._base.types import Floats, Indices, Labels, Vector
from steepest._validation.data import check_length, naming
from steepest._validation.plain import plain_array

# Whole floats up to this size are exact, in float32 too.
_LARGEST_FLOAT_LABEL = 2**24


def _are_plain(labels: Labels) -> bool:
    """Say whether scikit-learn would pass these unchanged. Asking takes longer than a small fit."""
    if labels.ndim != 1 or not labels.size:
        return False
    if labels.dtype.kind == "O":
        return set(map(type, labels)) == {str}
    if labels.dtype in (np.float64, np.float32):
        return bool(abs(labels).max() <= _LARGEST_FLOAT_LABEL and (labels.round() == labels).all())
    return labels.dtype.kind in "biuU"


def is_missing(value: object) -> bool:
    """Say whether this is None, NaN, NaT or pandas' NA, whose comparisons give NA."""
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def refuse_nan_among_strings(y: object, name: str) -> None:
    """NumPy would turn a list's NaN into the label "nan". pandas' ``tolist`` gives such lists."""
    if not isinstance(y, list | tuple):
        return
    types = set(map(type, y))
    if len(types) == 1 and types.isdisjoint({list, tuple}):
        return
    cells = np.array(y, object).ravel()
    if any(isinstance(cell, float | np.floating) and np.isnan(cell) for cell in cells):
        raise ValueError(f"{name} contains NaN: some labels are missing.")


def check_labels(y: object, n_rows: int | None, name: str = "y") -> Labels:
    """Return a vector of labels, of any kind that can be sorted."""
    if y is None:
        raise ValueError(f"fit requires {name} to be passed, but the target {name} is None.")
    refuse_nan_among_strings(y, name)
    plain = plain_array(y)
    if plain is not None and _are_plain(plain) and n_rows in (None, len(plain)):
        return np.ascontiguousarray(plain)
    if sp.issparse(y):
        raise ValueError(f"{name} must be a dense vector of labels, not a sparse matrix.")
    with naming(name):
        try:
            labels = column_or_1d(y, warn=True)
            assert_all_finite(labels, input_name=name)
            if labels.dtype.kind == "S":
                raise ValueError("labels must not be bytes. Decode them to strings.")
            if labels.dtype.kind == "O" and set(map(type, labels)) != {str}:
                np.unique(labels)  # raises TypeError unless they can be sorted
            if labels.dtype.kind not in "biuU":
                check_classification_targets(labels)
        except TypeError:
            raise ValueError("some labels are missing, or are of different types.") from None
    if n_rows is not None:
        check_length(name, labels, n_rows)
    return labels


def _distinct(labels: Labels) -> Labels:
    """As ``np.unique``, which is slow on few classes."""
    if labels.dtype.kind == "O":
        return np.unique(np.fromiter(set(labels), object))
    is_integer = labels.dtype.kind == "i" and labels.size > 0
    if is_integer and labels.min() >= 0 and labels.max() < len(labels):
        return np.bincount(labels).nonzero()[0].astype(labels.dtype, copy=False)
    return np.unique(labels)


def find_classes(labels: Labels, name: str = "y") -> Labels:
    """Return the distinct labels in order. There must be two or more."""
    classes = _distinct(labels)
    if len(classes) < 2:
        raise ValueError(
            f"{name} has {len(classes)} class, {classes.tolist()}. "
            "A classifier needs more than one class."
        )
    return classes


def class_codes(labels: Labels, classes: Labels) -> Indices:
    """Return each label's place among the sorted ``classes``."""
    try:
        codes = np.minimum(classes.searchsorted(labels), len(classes) - 1)
        unknown = labels[classes[codes] != labels]
    except TypeError:
        unknown = labels
    if len(unknown):
        raise ValueError(f"y has the label {unknown.item(0)!r}, which is not in classes.")
    return codes.astype(np.int64, copy=False)


def best_classes(classes: Labels, scores: Floats) -> Labels:
    """``scores`` has a column for each class, or is a vector for the second of two."""
    codes = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
    return classes.take(codes)


def class_factors(class_weight: object, classes: Labels, codes: Indices, weights: Vector) -> Vector:
    """Return the weight of each class. "balanced" gives the classes equal totals."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weights, len(classes))
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    if not isinstance(class_weight, Mapping):
        raise refusal("class_weight", "None, 'balanced' or a dict from labels", class_weight)
    labels = classes.tolist()
    # A fold may lack a class. But a strange key beside a class with no key is a misspelling.
    strange_keys = class_weight.keys() - set(labels)
    unlisted_classes = set(labels) - class_weight.keys()
    if strange_keys and unlisted_classes:
        key = strange_keys.pop()
        raise ValueError(f"class_weight has the key {key!r}, which is not a class of y.")
    factors = [
        check_number(f"class_weight[{label!r}]", class_weight.get(label, 1)) for label in labels
    ]
    return np.array(factors)


def require_some_weight(weights: Vector) -> None:
    """One class with weight is enough: a bag of an ensemble may draw no row of the others."""
    if not weights.any():
        raise ValueError("sample_weight and class_weight leave no row with any weight.")
