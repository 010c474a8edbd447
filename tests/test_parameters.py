"""No parameter is ignored: another value changes the fit, or is refused, or must change nothing."""

import pickle
import warnings
from collections.abc import Sized
from numbers import Integral, Real

import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from steepest._linalg.svd import UnconvergedError
from steepest.mdp import MDP
from tests.estimators import ALL, DISTRIBUTED, data_for, fitted, name_of, output
from tests.parameters import DATA, NEEDS, REFUSED, SAME_RESULT, VALUES


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def entry(table, estimator, name, default=None):
    return table.get(f"{type(estimator).__name__}.{name}", table.get(name, default))


def kind_of(estimator, name):
    if entry(REFUSED, estimator, name) is not None:
        return "refused"
    return "matters" if entry(SAME_RESULT, estimator, name) is None else "same"


def parameters_of_kind(kind):
    """The Dask classes inherit their parameters."""
    cases = [
        pytest.param(estimator, name, id=f"{name_of(estimator)}.{name}")
        for estimator in ALL
        for name in estimator.get_params(deep=False)
        if estimator not in DISTRIBUTED and kind_of(estimator, name) == kind
    ]
    return pytest.mark.parametrize(("estimator", "name"), cases)


def other_values(estimator, name):
    value = estimator.get_params()[name]
    if (listed := entry(VALUES, estimator, name)) is not None:
        return [listed]
    if isinstance(value, bool) or name == "verbose":
        return [not value]
    if isinstance(value, Integral):
        return [value + 1, 1, 10 * value]
    if isinstance(value, Real):
        return [value / 2, 0.3, 0.9, 1000 * value]
    return [0.3, 2]


def outcome(estimator, name, capsys):
    """Return all that a user sees of a fit, as bytes, or None if the fit is refused."""

    def data():
        return entry(DATA, estimator, name, lambda X, y: (X, y))(*data_for(estimator))

    model = clone(estimator)
    if name == "init_params" and "HMM" in name_of(model):
        model.startprob_ = [0.99, 0.01]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            model.fit(*data())
            if name == "warm_start":
                model.fit(*data())
            if name == "total_samples":
                model.partial_fit(*data())
            X = data()[0]
            # A path and an environment are no input for a prediction.
            result = output(model, X) if isinstance(X, Sized | MDP) else None
        except UnconvergedError:
            return b"did not converge"
        except (ValueError, TypeError):
            return None
    attributes = {key: value for key, value in vars(model).items() if is_fitted_attribute(key)}
    names = getattr(model, "vocabulary_", None)
    shows_progress = bool(capsys.readouterr().err)
    return pickle.dumps([attributes, result, names, shows_progress])


def is_fitted_attribute(name):
    return name.endswith("_") and not name.startswith("_")


@parameters_of_kind("matters")
def test_another_value_changes_the_fit(estimator, name, capsys):
    estimator = clone(estimator).set_params(**entry(NEEDS, estimator, name, {}))
    before = outcome(estimator, name, capsys)
    assert outcome(estimator, name, capsys) == before
    # Only a parameter that says how to read the data may turn a refusal into a fit.
    assert before is not None or name in ("input", "decode_error")
    others = (clone(estimator).set_params(**{name: v}) for v in other_values(estimator, name))
    assert any(outcome(other, name, capsys) not in (before, None) for other in others)


@parameters_of_kind("same")
def test_a_choice_of_method_leaves_the_result(estimator, name):
    X, _ = data_for(estimator)
    other = clone(estimator).set_params(**{name: entry(SAME_RESULT, estimator, name)})
    assert_allclose(output(fitted(other), X), output(fitted(estimator), X), atol=1e-6)


@parameters_of_kind("refused")
def test_a_value_that_is_not_honoured_is_refused(estimator, name):
    with pytest.raises(ValueError, match=name):
        fitted(clone(estimator).set_params(**{name: entry(REFUSED, estimator, name)}))
