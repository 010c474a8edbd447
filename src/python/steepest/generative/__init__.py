"""Models that learn to make new data."""

from steepest.generative._gan import GAN
from steepest.generative._rbm import BernoulliRBM
from steepest.generative._vae import VAE

__all__ = ["GAN", "VAE", "BernoulliRBM"]
