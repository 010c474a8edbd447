"""What programs that were written for scikit-learn expect of any estimator."""

import inspect

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils._param_validation import InvalidParameterError

from steepest import linear
from tests.estimators import ALL, NUMERIC, data_for, fitted, name_of, output

# Its output is sparse, so it has no set_output, and nor has scikit-learn's.
DENSE = [each for each in NUMERIC if name_of(each) != "TfidfTransformer"]
TRANSFORMERS = [each for each in DENSE if hasattr(each, "fit_transform")]
WEIGHTED = [each for each in NUMERIC if "sample_weight" in inspect.signature(each.fit).parameters]


def test_a_bad_parameter_raises_scikit_learns_own_error():
    with pytest.raises(InvalidParameterError, match="alpha"):
        fitted(linear.Ridge(alpha="much"))


def test_a_subclass_has_its_own_parameters():
    class Scaled(linear.Ridge):
        def __init__(self, scale=1):
            self.scale = scale

    assert "alpha" in linear.Ridge().get_params()
    assert clone(Scaled(2)).get_params() == {"scale": 2}


@pytest.mark.parametrize("estimator", ALL, ids=name_of)
def test_a_notebook_can_show_a_model(estimator):
    for model in (estimator, fitted(estimator)):
        assert type(estimator).__name__ in model._repr_html_()


@pytest.mark.parametrize("estimator", TRANSFORMERS, ids=name_of)
def test_a_transformer_can_return_a_data_frame(estimator):
    X, y = data_for(estimator)
    frame = pd.DataFrame(X, columns=list("abcde"), index=100 + np.arange(len(X)))
    model = clone(estimator).set_output(transform="pandas")
    result = model.fit_transform(frame, y)
    assert list(result.columns) == list(model.get_feature_names_out())
    assert list(result.index) == list(frame.index)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", WEIGHTED, ids=name_of)
def test_weights_are_routed_through_a_pipeline(estimator):
    X, y = data_for(estimator)
    weights = 1.0 + np.arange(len(X)) % 3
    expected = output(clone(estimator).fit(X, y, sample_weight=weights), X)
    with sklearn.config_context(enable_metadata_routing=True):
        model = clone(estimator).set_fit_request(sample_weight=True)
        make_pipeline(model).fit(X, y, sample_weight=weights)
    assert_allclose(output(model, X), expected)
