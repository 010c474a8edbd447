import subprocess
import sys
import unicodedata

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx import convert_sklearn, to_onnx
from skl2onnx.common.data_types import StringTensorType
from skl2onnx.common.exceptions import MissingShapeCalculator
from sklearn import linear_model
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

import steepest
from steepest import latent, linear, neural, reduction, text

steepest.register_onnx_converters()

TEXTS = [
    "The film was GOOD, good; the end wasn't. A film_2 of 10/10!",
    "",
    "Très bon à l'École: cafe\u0301 e\u0301 café, İstanbul Straße ẞ Zappo™ ﬁlm",
    "ΟΔΟΣ Σ ΟΔΟΣ.Α ΟΔΟΣ' 𝚺𝚺 Фильм ХОРОШ",
    "किताब ज़रा 映画が好き は\u3099か 한국어 \u1112\u1161\u11ab\u1100\u1173\u11af 😀😀",
    "مر\u0651\u064eة مر\u064e\u0651ة Viê\u0323t Việt a\u0316\u0301b \u0301ab =\u0338xy",
    " \t two  blanks\n\nand\ta\u00a0tab\x00nul \x02 ",
    "a",
]
UNSEEN = [*TEXTS[::-1], "the GOOD unseen film of the end", "  "]
NET = {"hidden_layer_sizes": 6, "max_iter": 5, "tol": None, "random_state": 0}
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(90, 4)) + np.array([0, 3, 0, -1])
SIGNAL = X @ [1, -1, 0.5, 0] + RANDOM.normal(size=90)
THIRDS = np.digitize(SIGNAL, np.quantile(SIGNAL, [1 / 3, 2 / 3]))
CLASSIFIERS = [
    linear.LogisticRegression(),
    linear.LogisticRegressionCV(cv=2),
    linear.RidgeClassifier(),
    linear.RidgeClassifierCV(),
    linear.LinearSVC(),
    linear.LinearModel("log_loss", alpha=0.01),
    *(
        linear.SGDClassifier(loss, random_state=0)
        for loss in ("hinge", "log_loss", "modified_huber")
    ),
    neural.MLPClassifier(**NET),
    neural.MLPClassifier(**NET, dropout=0.3, batch_norm=True, activation="tanh"),
]
REGRESSORS = [
    linear.LinearRegression(),
    linear.Ridge(),
    linear.RidgeCV(),
    linear.Lasso(0.01),
    linear.ElasticNet(0.01),
    linear.LassoCV(cv=2),
    linear.ElasticNetCV(cv=2),
    linear.SGDRegressor(random_state=0),
    linear.LinearModel("poisson", alpha=0.01),
    neural.MLPRegressor(**NET),
    neural.MLPRegressor(**NET, loss="poisson", dropout=0.2, batch_norm=True),
]


def session_of(graph):
    onnx.checker.check_model(graph)
    return onnxruntime.InferenceSession(graph.SerializeToString())


def run(model, X, **options):
    return session_of(to_onnx(model, X[:1], options=options or None)).run(None, {"X": X})


def text_session(model, **arguments):
    types = [("X", StringTensorType([None]))]
    session = session_of(convert_sklearn(model, initial_types=types, **arguments))
    return lambda texts: session.run(None, {"X": np.array(texts, object)})


def assert_close(found, expected):
    assert found.shape == expected.shape
    assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "vectorizer",
    [
        text.CountVectorizer(),
        text.CountVectorizer(ngram_range=(2, 3), stop_words="english", binary=True),
        text.CountVectorizer(ngram_range=(1, 2), lowercase=False, token_pattern=r"\w+"),
        text.CountVectorizer(ngram_range=(1, 2), strip_accents="unicode"),
        text.CountVectorizer(strip_accents="ascii", token_pattern=r"\S+"),
        text.CountVectorizer(ngram_range=(1, 2), token_pattern=r"(?u)\b\w{3,}\b"),
        text.CountVectorizer(token_pattern="[^aeé]{2,}"),
        text.CountVectorizer(analyzer="char", ngram_range=(1, 3)),
        text.CountVectorizer(analyzer="char_wb", ngram_range=(1, 2)),
        text.CountVectorizer(analyzer="char_wb", ngram_range=(5, 6)),
        text.TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), max_features=60),
        text.BM25Vectorizer(norm="l1"),
        text.HashingVectorizer(n_features=31, ngram_range=(1, 2)),
        text.HashingVectorizer(n_features=7, binary=True, norm=None),
    ],
    ids=repr,
)
def test_a_vectoriser_gives_its_own_matrix(vectorizer):
    model = clone(vectorizer).fit(TEXTS)
    transform = text_session(model)
    for texts in (UNSEEN, [""], ["good"], []):
        assert_close(transform(texts)[0], model.transform(texts).toarray())


@pytest.mark.parametrize("strip_accents", [None, "unicode"])
def test_any_mixture_of_characters_is_read_as_in_python(strip_accents):
    plane = [c for c in map(chr, range(0x10000)) if unicodedata.category(c) != "Cs"]
    changing = [c for c in plane if c.lower() != c or unicodedata.decomposition(c)]
    marks = [c for c in plane if unicodedata.combining(c)]
    pieces = [*changing, *(unicodedata.normalize("NFD", c) for c in changing), *marks * 4]
    pieces += ["Σ", " ", "\u0301", "\u0323", "\u0345"] * 400
    shuffled = [pieces[n] for n in np.random.default_rng(0).permutation(len(pieces))]
    texts = ["".join(shuffled[start::4]) for start in range(4)]
    for analyzer in ("word", "char"):
        model = text.CountVectorizer(analyzer=analyzer, strip_accents=strip_accents)
        expected = model.fit_transform(texts).toarray()
        assert_array_equal(text_session(model)(texts)[0], expected)


@pytest.mark.parametrize(
    "options",
    [
        {"tokenizer": str.split},
        {"preprocessor": str.upper},
        {"analyzer": str.split},
        {"strip_accents": str.strip},
        {"token_pattern": r"\w+|\S"},
        {"token_pattern": r"\b[a-z]+\b"},
        {"input": "file"},
    ],
    ids=str,
)
def test_a_setting_that_cannot_be_reproduced_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        text_session(text.HashingVectorizer(**options))


def test_a_subclass_a_replaced_method_and_an_old_opset_are_refused():
    class Stems(text.CountVectorizer):
        pass

    with pytest.raises(MissingShapeCalculator, match="Stems"):
        text_session(Stems().fit(TEXTS))
    model = text.CountVectorizer().fit(TEXTS)
    with pytest.raises(ValueError, match="target_opset of at least 20"):
        text_session(model, target_opset=17)
    model.build_tokenizer = lambda: str.split
    with pytest.raises(ValueError, match="replaced method"):
        text_session(model)


@pytest.mark.parametrize("y", [THIRDS > 0, np.array(["b", "é", "a"])[THIRDS]], ids=["two", "three"])
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=repr)
def test_a_classifier_gives_its_labels_probabilities_and_scores(estimator, y):
    model = clone(estimator).fit(X, y)
    labels, numbers = run(model, X.astype(np.float32), zipmap=False)
    assert_array_equal(labels, model.predict(X))
    if hasattr(model, "predict_proba"):
        assert_close(numbers, model.predict_proba(X))
        numbers = run(model, X, zipmap=False, raw_scores=True)[1]
    if hasattr(model, "decision_function"):
        scores = model.decision_function(X)
        assert_close(numbers, np.column_stack([-scores, scores]) if scores.ndim == 1 else scores)


@pytest.mark.parametrize("estimator", [linear.RidgeClassifier(), CLASSIFIERS[-1]], ids=repr)
def test_several_labels_come_as_a_matrix(estimator):
    model = clone(estimator).fit(X, (X[:, [0, 2]] > 0).astype(int))
    assert_array_equal(run(model, X)[0], model.predict(X))


@pytest.mark.parametrize("estimator", REGRESSORS, ids=repr)
def test_a_regressor_gives_its_predictions(estimator):
    model = clone(estimator).fit(X, THIRDS)
    assert_close(run(model, X.astype(np.float32))[0], model.predict(X)[:, None])


@pytest.mark.parametrize(
    "estimator",
    [reduction.PCA(2), reduction.PCA(3, whiten=True), reduction.TruncatedSVD(random_state=0)],
    ids=repr,
)
def test_a_projection_is_accurate_far_from_the_origin(estimator):
    far = X + 1e6
    model = clone(estimator).fit(far)
    assert_close(run(model, far)[0], model.transform(far))


def test_k_means_gives_clusters_and_distances():
    far = X + 1e8
    model = latent.KMeans(3, random_state=0).fit(far)
    labels, distances = run(model, far)
    assert_array_equal(labels, model.predict(far))
    assert_close(distances, np.linalg.norm(far[:, None] - model.cluster_centers_, axis=2))


@pytest.mark.parametrize("combine", [make_pipeline, make_union])
def test_k_means_is_refused_before_another_step(combine):
    model = combine(latent.KMeans(3, random_state=0), StandardScaler()).fit(X)
    with pytest.raises(ValueError, match="last step"):
        run(model, X)


@pytest.mark.parametrize("final", [linear.LogisticRegression(), linear_model.LogisticRegression()])
def test_a_pipeline_of_texts_maps_classes_to_probabilities(final):
    words = make_pipeline(text.CountVectorizer(), text.TfidfTransformer())
    features = make_union(words, text.TfidfVectorizer(analyzer="char"))
    steps = features, reduction.TruncatedSVD(3, random_state=0), StandardScaler(), final
    model = make_pipeline(*steps).fit(TEXTS, ["no", "yes"] * 4)
    labels, maps = text_session(model)(UNSEEN)
    assert_array_equal(labels, model.predict(UNSEEN))
    assert_close(pd.DataFrame(maps)[["no", "yes"]].to_numpy(), model.predict_proba(UNSEEN))


def test_sparse_coefficients_convert():
    model = linear.SGDRegressor(random_state=0).fit(X, SIGNAL).sparsify()
    assert_close(run(model, X)[0], model.predict(X)[:, None])


def test_a_data_frame_of_texts_and_numbers():
    frame = pd.DataFrame({"review": TEXTS, "price": np.arange(8, dtype=np.float32)})
    columns = (text.TfidfVectorizer(), "review"), (StandardScaler(), ["price"])
    model = make_pipeline(make_column_transformer(*columns), linear.Ridge()).fit(frame, X[:8, :2])
    feed = {name: frame[[name]].to_numpy() for name in frame}
    assert_close(session_of(to_onnx(model, frame)).run(None, feed)[0], model.predict(frame))


@pytest.mark.parametrize(
    "options",
    [{}, {"zipmap": "columns"}, {"zipmap": False, "output_class_labels": True}, {"nocl": True}],
    ids=str,
)
def test_the_outputs_are_those_of_scikit_learns_class(options):
    ours, theirs = (
        session_of(to_onnx(model.fit(X, THIRDS + 5), X.astype(np.float32), options=options))
        for model in (linear.LogisticRegression(), linear_model.LogisticRegression())
    )
    described = [[(o.name, o.type) for o in session.get_outputs()] for session in (ours, theirs)]
    assert described[0] == described[1]


def test_importing_steepest_leaves_skl2onnx_alone():
    code = (
        "import sys, steepest; steepest.register_onnx_converters; print('skl2onnx' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
