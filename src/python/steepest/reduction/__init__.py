"""Dimension reduction."""

from steepest.reduction._isomap import Isomap
from steepest.reduction._mds import ClassicalMDS
from steepest.reduction._pca import PCA
from steepest.reduction._projections import (
    Distortion,
    GaussianRandomProjection,
    SparseRandomProjection,
    distortion,
    johnson_lindenstrauss_min_dim,
)
from steepest.reduction._spectral import SpectralEmbedding
from steepest.reduction._truncated import TruncatedSVD
from steepest.reduction._tsne import TSNE

__all__ = [
    "PCA",
    "TSNE",
    "ClassicalMDS",
    "Distortion",
    "GaussianRandomProjection",
    "Isomap",
    "SparseRandomProjection",
    "SpectralEmbedding",
    "TruncatedSVD",
    "distortion",
    "johnson_lindenstrauss_min_dim",
]
