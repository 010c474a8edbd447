"""Word vectors."""

from steepest.embedding._evaluation import AnalogyScore, SimilarityScore
from steepest.embedding._vectors import WordVectors
from steepest.embedding._word2vec import Word2Vec

__all__ = ["AnalogyScore", "SimilarityScore", "Word2Vec", "WordVectors"]
