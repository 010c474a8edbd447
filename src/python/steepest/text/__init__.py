"""Text in, numbers out: vectorisers, and models that score and label reviews."""

from steepest.text._count import CountVectorizer
from steepest.text._hashing import HashingVectorizer
from steepest.text._reviews.classifiers import HashedReviewClassifier, ReviewClassifier
from steepest.text._reviews.scorers import HashedReviewScorer, ReviewScorer
from steepest.text._sentence import SentenceEncoder
from steepest.text._tfidf import TfidfTransformer
from steepest.text._tokens import TokenVectorizer
from steepest.text._weighted import BM25Vectorizer, TfidfVectorizer

__all__ = [
    "BM25Vectorizer",
    "CountVectorizer",
    "HashedReviewClassifier",
    "HashedReviewScorer",
    "HashingVectorizer",
    "ReviewClassifier",
    "ReviewScorer",
    "SentenceEncoder",
    "TfidfTransformer",
    "TfidfVectorizer",
    "TokenVectorizer",
]
