"""Models with hidden variables: clusters, mixtures, hidden Markov models, topics and features."""

from steepest.latent._buffet import IndianBuffet
from steepest.latent._clusters import KMeans
from steepest.latent._hierarchy import HierarchicalLDA
from steepest.latent._hmm_categorical import CategoricalHMM
from steepest.latent._hmm_gaussian import GaussianHMM
from steepest.latent._lda import LatentDirichletAllocation
from steepest.latent._membership import GradeOfMembership
from steepest.latent._mixture import GaussianMixture
from steepest.latent._tensors import tensor_power_method

__all__ = [
    "CategoricalHMM",
    "GaussianHMM",
    "GaussianMixture",
    "GradeOfMembership",
    "HierarchicalLDA",
    "IndianBuffet",
    "KMeans",
    "LatentDirichletAllocation",
    "tensor_power_method",
]
