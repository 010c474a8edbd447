import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.base import clone

from steepest.latent import CategoricalHMM, GaussianHMM
from tests.latent.planted import assert_never_falls, matching

MOVES = np.array([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.25, 0.05, 0.7]])
EMISSIONS = np.array([[0.7, 0.2, 0.05, 0.05], [0.05, 0.8, 0.1, 0.05], [0.05, 0.05, 0.3, 0.6]])
MEANS = np.array([[0, 0], [3, 1], [-1, 4]])


def by_hand(start=(0.5, 0.3, 0.2), moves=MOVES, emissions=EMISSIONS, **options):
    model = CategoricalHMM(len(start), **options)
    model.startprob_, model.transmat_, model.emissionprob_ = start, moves, emissions
    return model


def gaussian(kind="full", covariances=None):
    model = GaussianHMM(3, kind)
    model.startprob_, model.transmat_, model.means_ = [1, 0, 0], MOVES, MEANS
    model.covars_ = (
        [[[1, 0.5], [0.5, 1]], np.eye(2), np.eye(2) / 2] if covariances is None else covariances
    )
    return model


def assert_sums_over_paths(model, X, emitted):
    paths = np.array(list(itertools.product(range(model.n_components), repeat=len(X))))
    chances = np.array(model.startprob_)[paths[:, 0]] * emitted[np.arange(len(X)), paths].prod(
        axis=1
    )
    chances *= model.transmat_[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    assert model.score(X) == pytest.approx(np.log(chances.sum()))
    posteriors = [np.bincount(states, chances) / chances.sum() for states in paths.T]
    assert_allclose(model.predict_proba(X), posteriors, atol=1e-12)
    log, states = model.decode(X)
    assert (log, chances[(paths == states).all(axis=1)][0]) == pytest.approx(
        (np.log(chances.max()), chances.max())
    )
    assert_allclose(
        np.array(posteriors)[np.arange(len(X)), model.decode(X, algorithm="map")[1]],
        np.max(posteriors, axis=1),
    )


@given(st.lists(st.integers(0, 3), min_size=1, max_size=6), st.sampled_from(["scaling", "log"]))
def test_symbols_equal_a_sum_over_all_paths(symbols, implementation):
    assert_sums_over_paths(by_hand(implementation=implementation), symbols, EMISSIONS.T[symbols])


def test_points_equal_a_sum_over_all_paths(backend, rng):
    model, X = gaussian(), rng.normal(size=(5, 2))
    emitted = [multivariate_normal(*each).pdf(X) for each in zip(MEANS, model.covars_, strict=True)]
    assert_sums_over_paths(model, X, np.transpose(emitted))
    assert model.score(X, [2, 0, 3]) == pytest.approx(model.score(X[:2]) + model.score(X[2:]))


def test_planted_symbols_come_back():
    X = np.concatenate([by_hand().sample(40, seed)[0] for seed in range(700)])
    model = CategoricalHMM(3, n_iter=400, n_init=2, random_state=0).fit(X, [40] * 700)
    order = matching(EMISSIONS, model.emissionprob_)
    assert_allclose(model.emissionprob_[order], EMISSIONS, atol=0.03)
    assert_allclose(model.transmat_[order][:, order], MOVES, atol=0.03)
    assert_allclose(model.startprob_[order], [0.5, 0.3, 0.2], atol=0.06)
    assert_never_falls(model.monitor_.history)
    assert model.bic(X) - model.aic(X) == pytest.approx(17 * (np.log(len(X)) - 2))


@pytest.mark.parametrize(
    ("kind", "covariances"),
    [
        ("full", None),
        ("tied", [[1, -0.4], [-0.4, 0.6]]),
        ("diag", [[1, 0.3], [0.5, 1], [1, 1]]),
        ("spherical", [1, 0.3, 0.6]),
    ],
)
def test_planted_points_come_back(kind, covariances):
    true = gaussian(kind, covariances)
    X, states = true.sample(8000, 0)
    model = GaussianHMM(3, kind, n_iter=100, random_state=0).fit(X)
    order = matching(MEANS, model.means_)
    assert_allclose(model.means_[order], MEANS, atol=0.07)
    assert_allclose(model.covars_[order], true.covars_, atol=0.1)
    assert_allclose(model.transmat_[order][:, order], MOVES, atol=0.03)
    assert (model.predict(X) == order[states]).mean() > 0.95
    assert_never_falls(model.history_)
    before, model.covars_ = model.score(X), model.covars_
    assert model.score(X) == before


def test_fixed_parameters_and_zeros_stay():
    moves = np.array([[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]])
    model = by_hand([1, 0, 0], moves, init_params="", params="st", transmat_prior=2, tol=None)
    model.fit(by_hand().sample(300, 0)[0], [30] * 10)
    assert ((model.transmat_ == 0) == (moves == 0)).all()
    assert model.emissionprob_ is EMISSIONS
    assert_allclose(by_hand().get_stationary_distribution(), np.linalg.matrix_power(MOVES, 200)[0])


def test_ten_million_steps(rng):
    X = rng.integers(0, 4, 10_000_000)
    same = np.tile(EMISSIONS[0], (3, 1))
    assert by_hand(emissions=same).score(X) == pytest.approx(
        np.bincount(X) @ np.log(same[0]), rel=1e-11
    )


def test_a_state_that_underflows_can_still_win():
    model = by_hand([0.5, 0.5], np.eye(2), [[0.9, 0.1], [0.1, 0.9]])
    X = [0] * 1000 + [1] * 1100
    assert model.score(X) == pytest.approx(np.log(0.5) + 1000 * np.log(0.1) + 1100 * np.log(0.9))
    assert_allclose(model.predict_proba(X)[:, 1], 1)


def test_an_impossible_order(backend):
    model = by_hand([1, 0], [[0.5, 0.5], [0, 1]], np.eye(2))
    assert model.score([0, 1, 0]) == -np.inf
    for method in (model.predict, model.predict_proba):
        with pytest.raises(ValueError, match="sequence 1 a probability of zero"):
            method([0, 0, 1, 0], [1, 3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: by_hand(moves=MOVES * [[1], [0.9], [1]]).score([0]),
            "row 1 of transmat_ sums to 0.9",
        ),
        (lambda: by_hand(start=[1.5, -0.5, 0]).score([0]), "startprob_ has a negative"),
        (lambda: by_hand().score([0, 7]), "symbol 7"),
        (
            lambda: CategoricalHMM(2, tol=None, random_state=0).fit([0, 2, 2, 0]).score([1]),
            "symbol 1",
        ),
        (lambda: by_hand().score([0.5]), "holds 0.5"),
        (lambda: by_hand().fit([10**12]), "Number the symbols"),
        (lambda: by_hand().score([0, 1], [3]), "lengths"),
        (lambda: by_hand().score([0, 1], [1]), "lengths sum to 1"),
        (lambda: by_hand().score(np.zeros((2, 2))), "one column"),
        (lambda: gaussian().score(np.zeros((2, 3))), "3 columns"),
        (lambda: gaussian().score([[np.nan, 0]]), "NaN"),
        (lambda: gaussian("diag", np.zeros((3, 2))).score([[0, 0]]), "positive definite"),
        (lambda: CategoricalHMM(2).score([0]), "not fitted"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_fits_of_one_step_converge_when_one_fit_does():
    X = gaussian().sample(300, 0)[0]
    whole = GaussianHMM(3, n_iter=100, random_state=0).fit(X)
    model = GaussianHMM(3, n_iter=1, init_params="", random_state=0)
    flags = [model.fit(X).converged_ for _ in range(whole.n_iter_)]
    assert flags == [False] * (whole.n_iter_ - 1) + [True]


def test_n_features_follows_the_fit_and_a_clone_counts_again():
    model = CategoricalHMM(2, tol=None, random_state=0)
    assert model.n_features is None
    assert model.fit([0, 2, 1]).n_features == 3
    assert clone(model).n_features is None
    assert model.fit([0, 4, 1]).n_features == 5
    assert clone(model.set_params(n_features=7)).fit([0, 1]).emissionprob_.shape == (2, 7)
    assert gaussian().n_features == 2
    points = GaussianHMM(random_state=0)
    assert not hasattr(points, "n_features")
    points.n_features = 3
    with pytest.raises(ValueError, match="n_features is 3"):
        points.fit(np.eye(2))


@pytest.mark.parametrize("shape", [(3, 1), (3, 2), (3, 1, 1, 1)])
def test_a_spherical_variance_may_be_repeated(shape):
    variances = np.repeat([1, 2, 3], np.prod(shape[1:])).reshape(shape)
    assert_allclose(
        gaussian("spherical", variances).covars_, gaussian("spherical", [1, 2, 3]).covars_
    )


def test_a_change_in_place_reaches_the_next_call():
    model, X = gaussian(), np.array([[0.5, 1.0]])
    model.means_ = MEANS.astype(float)
    before = model.score(X)
    model.means_ += 1
    assert model.score(X + 1) == pytest.approx(before)
    model.covars_ = 4 * model.covars_
    assert model.score(2 * X + 1) == pytest.approx(before - np.log(4))
    model.means_[0, 0] = np.nan
    with pytest.raises(ValueError, match="means_"):
        model.score(X)


def test_the_criteria_count_parameters_that_a_fit_leaves_alone():
    model = by_hand(params="t")
    assert model.aic([0, 1]) == pytest.approx(2 * 17 - 2 * model.score([0, 1]))


def test_a_negative_tolerance_runs_every_iteration():
    assert CategoricalHMM(n_iter=30, tol=-np.inf, random_state=0).fit([0, 1, 1]).monitor_.iter == 30


def test_a_start_that_is_overwritten_is_logged_once(caplog):
    by_hand(init_params="t", tol=None, random_state=0).fit([0, 1, 2]).fit([0, 1, 2])
    assert [message.split()[0] for message in caplog.messages] == ["transmat_"]
