import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import norm

from steepest import plot
from steepest.generative import GAN, VAE
from steepest.neural import SGD, Conv2D, Dense, Network, ReLU, SelfSupervisedEncoder
from tests.samples import shares_near_a_ring

NETS = [VAE, GAN, SelfSupervisedEncoder]


def test_the_gan_covers_a_ring_of_eight_gaussians():
    near = shares_near_a_ring(0)
    # Rounding steers training, so a share varies from 0.05 to 0.15. A lost mode has next to none.
    assert near.min() > 0.03
    assert near.sum() > 0.7


@pytest.mark.parametrize("likelihood", ["bernoulli", "gaussian"])
def test_more_draws_raise_the_bound_to_the_integral(likelihood, rng):
    X = rng.random((300, 1)) * [1, 2, -3] + rng.normal(0, 0.4, (300, 3))
    X = X.mean(axis=0) < X if likelihood == "bernoulli" else X
    model = VAE(1, likelihood=likelihood, max_iter=30, random_state=0).fit(X)
    codes, rows = np.linspace(-7, 7, 1401), X[:20, None]
    means = model.inverse_transform(codes[:, None])
    if likelihood == "bernoulli":
        logs = np.log(np.where(rows, means, 1 - means).clip(1e-30))
    else:
        logs = norm.logpdf(rows, means, model._variance**0.5 * model._scale)
    exact = logsumexp(logs.sum(axis=2) + norm.logpdf(codes), axis=1) + np.log(0.01)
    assert_allclose(model.evidence_bound(X[:20], 4000), exact, atol=0.08)
    assert model.score(np.tile(X[:20], (200, 1))) < exact.mean()


def test_the_vae_samples_in_the_datas_own_units(rng):
    X = rng.multivariate_normal([1000, -5], [[400, 18], [18, 1]], 2000)
    model = VAE(2, random_state=0).fit(X)
    drawn = model.sample(5000, mean=False)
    assert_allclose(drawn.mean(axis=0), [1000, -5], rtol=0.02)
    assert_allclose(np.cov(drawn.T), np.cov(X.T), rtol=0.15)
    assert np.corrcoef(model.inverse_transform(model.transform(X))[:, 0], X[:, 0])[0, 1] > 0.9


@pytest.mark.parametrize("mask", ["last", "random"])
def test_the_encoder_completes_rows_and_keeps_what_it_saw(mask, rng):
    X = rng.standard_normal((2000, 2)) @ rng.standard_normal((2, 12)) + 50
    model, holed = SelfSupervisedEncoder(mask=mask, random_state=0).fit(X), X.copy()
    holed[:, 9:] = np.nan
    completed = model.complete(holed)
    assert_array_equal(completed[:, :9], X[:, :9])
    assert np.mean((completed - X)[:, 9:] ** 2) < 0.03 * X[:, 9:].var(axis=0).mean()
    if mask == "last":
        assert_array_equal(model.complete(X[:, :9]), completed)
        assert_array_equal(model.transform(np.nan_to_num(holed)), model.transform(X))


@pytest.mark.parametrize("net", NETS)
def test_a_diverging_loss_is_an_error_with_a_remedy(net, rng, backend):
    with pytest.raises(ValueError, match="Lower the learning_rate"):
        net(optimizer=SGD(1e30), max_iter=5, random_state=0).fit(rng.standard_normal((99, 4)))


@pytest.mark.parametrize(("net", "part"), [(VAE, "encoder"), (GAN, "discriminator")])
def test_own_layers_take_images_and_the_plots_show_them(net, part, rng, capsys):
    model = net(**{part: [Conv2D(4, 3), ReLU()]}, max_iter=2, verbose=True, random_state=0)
    assert model.fit(rng.random((20, 6, 5))).sample(3).shape == (3, 6, 5)
    assert "training" in capsys.readouterr().err
    assert plot.samples(model, 6).images[0].get_array().shape == (2 * 8, 3 * 7)
    assert len(plot.loss_curves(model).lines) == 1 + (net is GAN)
    with pytest.raises(ValueError, match=part):
        net(**{part: Network([Dense(3)])}, random_state=0).fit(np.eye(3))
