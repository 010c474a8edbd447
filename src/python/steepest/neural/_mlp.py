"""Multi-layer perceptrons, with scikit-learn's parameters."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from steepest._backends.neural.memory import PARAMETERS
from steepest._base.estimator import require_fit, store_parameters
from steepest._base.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_positive,
)
from steepest._base.types import Block, MatrixLike, Seed
from steepest.neural._base import NeuralModel
from steepest.neural._layers import (
    BatchNorm,
    Dense,
    Dropout,
    Layer,
    LeakyReLU,
    ReLU,
    Sigmoid,
    Tanh,
)
from steepest.neural._layers.base import MAX_SIZE
from steepest.neural._settings import Callbacks, Settings
from steepest.neural._state import Views
from steepest.neural._targets import REGRESSION_LOSSES
from steepest.optimize._rules import SGD, AdaGrad, Adam

_AUTO_BATCH_SIZE = 200
_OUTPUT_ACTIVATIONS = {
    "squared_error": "identity",
    "poisson": "exp",
    "cross_entropy": "softmax",
    "binary_cross_entropy": "logistic",
}
_ACTIVATIONS: dict[str, list[Layer]] = {
    "identity": [],
    "logistic": [Sigmoid()],
    "tanh": [Tanh()],
    "relu": [ReLU()],
    "leaky_relu": [LeakyReLU()],
}


def _takes_steps(model: "Perceptron") -> bool:
    if isinstance(model.solver, str) and model.solver == "lbfgs":
        raise AttributeError("solver='lbfgs' needs all the rows at once, so it has no partial_fit.")
    return True


class Perceptron(NeuralModel):
    hidden_layer_sizes: int | Sequence[int]
    activation: str
    solver: str
    batch_size: int | str
    learning_rate: str
    learning_rate_init: float
    power_t: float
    momentum: float
    nesterovs_momentum: bool
    beta_1: float
    beta_2: float
    epsilon: float
    max_fun: int
    dropout: float
    batch_norm: bool

    def _layers(self) -> list[Layer]:
        after: list[Layer] = [BatchNorm()] if check_flag("batch_norm", self.batch_norm) else []
        after += _ACTIVATIONS[check_choice("activation", self.activation, _ACTIVATIONS)]
        rate = check_number("dropout", self.dropout, 0, 1)
        if rate:
            after.append(Dropout(rate))
        layers: list[Layer] = []
        for size in np.asarray(self.hidden_layer_sizes, dtype=object).flat:
            layers += Dense(check_integer("hidden_layer_sizes", size, high=MAX_SIZE)), *after
        return [*layers, Dense()]

    def _settings(self) -> Settings:
        max_fun = check_integer("max_fun", self.max_fun)
        rate = check_positive("learning_rate_init", self.learning_rate_init)
        momentum = check_number("momentum", self.momentum, 0, 1)
        nesterov = check_flag("nesterovs_momentum", self.nesterovs_momentum) and momentum > 0
        adam = Adam(rate, beta_1=self.beta_1, beta_2=self.beta_2, epsilon=self.epsilon)
        adam._update()
        rules = {
            "adam": adam,
            "sgd": SGD(rate, momentum=momentum, nesterov=nesterov),
            "adagrad": AdaGrad(rate, epsilon=self.epsilon),
        }
        solver = check_choice("solver", self.solver, [*rules, "lbfgs"])
        schedule = check_choice(
            "learning_rate", self.learning_rate, ("constant", "invscaling", "adaptive")
        )
        automatic = isinstance(self.batch_size, str) and self.batch_size == "auto"
        settings = self._shared_settings(
            rules.get(solver, adam), _AUTO_BATCH_SIZE if automatic else self.batch_size
        )
        power = check_number("power_t", self.power_t)
        if solver != "sgd":
            schedule = "constant"
        if solver == "lbfgs":
            self._require_fixed_objective()
            settings = settings._replace(lbfgs=True, max_evaluations=max_fun, held_out=0.0)
        return settings._replace(
            rate_name="learning_rate_init",
            adaptive=schedule == "adaptive",
            power=power if schedule == "invscaling" else 0.0,
            mean_of_outputs=self._loss() == "squared_error",
        )

    def _require_fixed_objective(self) -> None:
        for name in ("dropout", "batch_norm"):
            if np.any(getattr(self, name)):
                raise ValueError(
                    f"{name} makes the loss depend on the batch, which solver='lbfgs' cannot "
                    "follow. Use solver='adam'."
                )

    def _dense_arrays(self, first: int) -> Views:
        require_fit(self, "_state_")
        return Views(self._state_.views(PARAMETERS, ("dense",))[first::2])

    @property
    def coefs_(self) -> Views:
        """The weights of each dense layer, as views."""
        return self._dense_arrays(0)

    @coefs_.setter
    def coefs_(self, values: Iterable[ArrayLike]) -> None:
        self.coefs_.assign("coefs_", values)

    @property
    def intercepts_(self) -> Views:
        """The bias of each dense layer, as views."""
        return self._dense_arrays(1)

    @intercepts_.setter
    def intercepts_(self, values: Iterable[ArrayLike]) -> None:
        self.intercepts_.assign("intercepts_", values)

    @property
    def n_layers_(self) -> int:
        """The number of dense layers, and one for the input."""
        return len(self.coefs_) + 1

    @property
    def out_activation_(self) -> str:
        """The function that turns the last layer's output into a prediction."""
        require_fit(self, "_task_")
        return _OUTPUT_ACTIVATIONS[self._task_.loss]


class MLPClassifier(ClassifierMixin, Perceptron):
    """A `Network` of dense layers that minimises the cross-entropy of labels.

    y holds a label for each row, or is a matrix of zeros and ones. The model is float32 if X is.
    Columns may have any scale, as in `Network`.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int
        The number of units in each hidden layer.
    activation : {"relu", "leaky_relu", "tanh", "logistic", "identity"}
        The function after each hidden layer.
    solver : {"adam", "sgd", "adagrad", "lbfgs"}
        "lbfgs" follows the gradient of all the rows, and suits a few thousand of them or fewer.
        With it ``max_iter`` counts iterations, and ``tol`` bounds the gradient's largest entry.
        It refuses ``dropout`` and ``batch_norm``, and has no use for ``early_stopping``.
    batch_size : int or "auto"
        "auto" is 200.
    learning_rate : {"constant", "invscaling", "adaptive"}
        For "sgd". "invscaling" divides the rate by the rows seen, plus one, to the ``power_t``.
        "adaptive" divides it by five where training would otherwise stop, down to 1e-6.
    learning_rate_init, power_t : float
        The first learning rate, and the power by which "invscaling" lowers it.
    momentum : float
        For "sgd".
    nesterovs_momentum : bool
        For "sgd".
    beta_1, beta_2, epsilon : float
        For "adam". "adagrad" uses ``epsilon`` too.
    max_fun : int
        For "lbfgs": it stops after the iteration that passes this many evaluations of the loss.
    dropout : float
        The rate of dropout after each hidden layer.
    batch_norm : bool
        Normalise each hidden layer, before its activation. A batch needs two rows or more.
    alpha, tol, validation_fraction : float
        As in `Network`.
    max_iter, n_iter_no_change : int
        As in `Network`.
    shuffle, warm_start, early_stopping, verbose : bool
        As in `Network`.
    callbacks : callable, list of callables or None
        As in `Network`.
    random_state : int, RandomState or None
        As in `Network`.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        Of each dense layer. They are views, so to change or assign them changes the model.
    classes_, loss_, loss_curve_, validation_scores_, validation_loss_curve_, n_iter_
        As in `Network`.
    best_loss_, best_validation_score_, t_, n_layers_, n_outputs_, out_activation_
        As in scikit-learn.

    Examples
    --------
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> MLPClassifier(learning_rate_init=0.05, random_state=0).fit(X, y).predict(X)
    array([0, 1, 1, 0])
    """

    loss: ClassVar[str] = "log_loss"

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Seed = None,
        tol: float | None = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15000,
        dropout: float = 0.0,
        batch_norm: bool = False,
        callbacks: Callbacks = None,
    ) -> None:
        store_parameters(self, locals())

    def _loss(self) -> None:
        return None

    @available_if(_takes_steps)
    def partial_fit(
        self,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Train for one more epoch. The solver "lbfgs" lacks this method.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            One batch of rows to learn from.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The label of each row, or a column of zeros and ones for each label.
        sample_weight : array-like of shape (n_samples,), optional
            Each step follows its batch's weighted mean loss.
        classes : array-like, optional
            All the labels that may come. The first call needs them.
        """
        return self._train(X, y, sample_weight, classes, once=True)

    def predict_proba(self, X: MatrixLike) -> Block:
        """Return the probability of each of ``classes_``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Samples like those of the fit.
        """
        return self._probabilities(X, log=False)

    def predict_log_proba(self, X: MatrixLike) -> Block:
        """Return the logarithms of `predict_proba`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Samples like those of the fit.
        """
        return self._probabilities(X, log=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class MLPRegressor(MultiOutputMixin, RegressorMixin, Perceptron):
    """A `Network` of dense layers that predicts numbers. y may have several columns.

    Parameters
    ----------
    loss : {"squared_error", "poisson"}
        Half the squared error, or half the Poisson deviance. The second is for counts and rates:
        y may not be negative, and a prediction is the exponential of the last layer's output.
    hidden_layer_sizes : int or sequence of int
        As in `MLPClassifier`.
    activation, solver, learning_rate : str
        As in `MLPClassifier`.
    batch_size : int or "auto"
        As in `MLPClassifier`.
    alpha, learning_rate_init, power_t, momentum, beta_1, beta_2, epsilon : float
        As in `MLPClassifier`.
    tol, validation_fraction, dropout : float
        As in `MLPClassifier`.
    max_iter, n_iter_no_change, max_fun : int
        As in `MLPClassifier`.
    shuffle, warm_start, nesterovs_momentum, early_stopping, batch_norm, verbose : bool
        As in `MLPClassifier`.
    callbacks : callable, list of callables or None
        As in `MLPClassifier`.
    random_state : int, RandomState or None
        As in `MLPClassifier`.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        As in `MLPClassifier`, whose other attributes it has too, but for ``classes_``.
    loss_ : float
        The squared error is a mean over the columns of y, and the deviance a sum.

    Examples
    --------
    >>> X = np.linspace(-1, 1, 50)[:, None]
    >>> model = MLPRegressor(learning_rate_init=0.02, random_state=0).fit(X, abs(X[:, 0]))
    >>> model.predict([[-0.5], [0.5]]).round(1)
    array([0.5, 0.5])
    """

    loss: str

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Seed = None,
        tol: float | None = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15000,
        dropout: float = 0.0,
        batch_norm: bool = False,
        callbacks: Callbacks = None,
    ) -> None:
        store_parameters(self, locals())

    def _loss(self) -> str:
        return check_choice("loss", self.loss, REGRESSION_LOSSES)

    @available_if(_takes_steps)
    def partial_fit(
        self, X: MatrixLike, y: MatrixLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train for one more epoch. The solver "lbfgs" lacks this method.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            One batch of rows to learn from.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The numbers to predict.
        sample_weight : array-like of shape (n_samples,), optional
            Each step follows its batch's weighted mean loss.
        """
        return self._train(X, y, sample_weight, None, once=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags
