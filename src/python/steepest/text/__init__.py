"""Text in, numbers out: vectorisers, and models that score and label reviews."""

from steepest.text._classifier import ReviewClassifier
from steepest.text._count import CountVectorizer
from steepest.text._hashed import HashedReviewClassifier, HashedReviewScorer
from steepest.text._hashing import HashingVectorizer
from steepest.text._scorer import ReviewScorer
from steepest.text._weighted import BM25Vectorizer, TfidfVectorizer

__all__ = [
    "BM25Vectorizer",
    "CountVectorizer",
    "HashedReviewClassifier",
    "HashedReviewScorer",
    "HashingVectorizer",
    "ReviewClassifier",
    "ReviewScorer",
    "TfidfVectorizer",
]
