"""Online convex optimisation: play a point, and only then learn the loss."""

import math
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from steepest._base.draws import own_source
from steepest._base.fields import Fields, Values, require
from steepest._base.kinds import (
    COUNT,
    NUMBER,
    RANDOM_STATE,
    AnyShape,
    Either,
    Instance,
    Numbers,
    OrNone,
)
from steepest._base.parameters import check_integer, check_number, check_positive, refusal
from steepest._base.types import Floats, Seed, Vector
from steepest._linalg.vectors import norm
from steepest._validation.arrays import finite_array, shaped
from steepest.optimize._sets import Ball, Box, Constraint, L1Ball, Simplex

_MAX_LOSS = 1e150  # whose square is still a float
_MAX_EXPERTS = 10**9
_BASELINE_DECAY = 0.9  # the share of the mean loss that a step keeps


class _Geometry(NamedTuple):
    centre: Floats
    radii: Floats | float  # of an ellipsoid about the centre that lies in the set
    diameter: float


def _geometry(constraint: Constraint | None, shape: tuple[int, ...]) -> _Geometry | None:
    """Measure one of the sets of this package, if it is bounded."""
    size = math.prod(shape)
    if isinstance(constraint, Box):
        low, high = constraint._bounds(shape)
        with np.errstate(over="ignore"):
            diameter = norm(high - low)
        if diameter < math.inf:
            return _Geometry((low + high) / 2, (high - low) / 2, diameter)
    if isinstance(constraint, Ball):
        return _Geometry(np.zeros(shape), constraint.radius, 2 * constraint.radius)
    if isinstance(constraint, L1Ball):
        radius = constraint.radius / math.sqrt(size)
        return _Geometry(np.zeros(shape), radius, 2 * constraint.radius)
    if isinstance(constraint, Simplex):
        radius = 1 / math.sqrt(size * (size - 1)) if size > 1 else 0.0
        return _Geometry(np.full(shape, 1 / size), radius, math.sqrt(2))
    return None


def _check_rate(learning_rate: float | None) -> float | None:
    return None if learning_rate is None else check_positive("learning_rate", learning_rate)


class OnlineGradientDescent:
    """Projected gradient steps on losses that change (Zinkevich, 2003).

    By default the rate is ``D / sqrt(2 S)``, where D is the set's diameter and S is the sum of the
    gradients' squared norms so far. The regret is then at most ``D * sqrt(2 S)``.

    Parameters
    ----------
    x0 : array-like
        The first point, which is projected.
    constraint : Box, Ball, L1Ball, Simplex or an object with ``project``, optional
        The set onto which each point is projected. By default there is none.
    learning_rate : float, optional
        Makes the rate at step t this over the root of t.
    diameter : float, optional
        By default that of a bounded set of steepest's, or else 1.

    Attributes
    ----------
    x_ : ndarray
        The point to play.
    n_steps_ : int
        The updates so far.

    Examples
    --------
    >>> learner = OnlineGradientDescent([0, 0], Ball(1))
    >>> for _ in range(100):
    ...     learner.update(learner.select() - [3, 4])
    >>> learner.select().round(3)
    array([0.6, 0.8])
    """

    _saved_fields: ClassVar[Fields] = {
        "x_": AnyShape(),
        "n_steps_": COUNT,
        "diameter": NUMBER,
        "_gradient_norm": NUMBER,
    }

    def __init__(
        self,
        x0: ArrayLike,
        constraint: Constraint | None = None,
        *,
        learning_rate: float | None = None,
        diameter: float | None = None,
    ) -> None:
        if not (constraint is None or callable(getattr(constraint, "project", None))):
            raise refusal("constraint", "None, or a set with a method project", constraint)
        self.constraint = constraint
        self.n_steps_ = 0
        self._gradient_norm = 0.0  # of all the gradients so far, as one vector
        self.x_ = self._projected(finite_array("x0", x0))
        self.learning_rate = _check_rate(learning_rate)
        geometry = _geometry(constraint, self.x_.shape)
        default = geometry.diameter if geometry else 1.0
        self.diameter = default if diameter is None else check_positive("diameter", diameter)

    def _projected(self, x: Floats) -> Floats:
        if self.constraint is None:
            return x
        return shaped("The projection", self.constraint.project(x), x.shape)

    def select(self) -> Floats:
        """Return the point to play."""
        return self.x_.copy()

    def update(self, gradient: ArrayLike) -> None:
        """Learn the gradient of this round's loss at the point played.

        Parameters
        ----------
        gradient : array-like
            In the shape of the point.
        """
        slope = shaped("gradient", gradient, self.x_.shape)
        gradient_norm = math.hypot(self._gradient_norm, norm(slope))
        if self.learning_rate:
            step = self.learning_rate / math.sqrt(self.n_steps_ + 1) * slope
        else:
            step = self.diameter / math.sqrt(2) * (slope / (gradient_norm or 1))
        self.x_ = self._projected(self.x_ - step)
        self._gradient_norm = gradient_norm
        self.n_steps_ += 1

    def _unkept_parameters(self) -> Values:
        return {"x0": self.x_, "diameter": None}


class BanditGradientDescent:
    """Gradient descent that sees only the loss at the point played (Flaxman et al., 2005).

    It plays a mix of its point and a random one of the set, and estimates the gradient from the
    loss less the recent mean. Regret grows as the steps to the power 3/4.

    Parameters
    ----------
    x0 : array-like
        The first point, which is projected.
    constraint : Ball, L1Ball, Simplex or a bounded Box
        Every point played lies in it.
    perturbation : float
        The random point's share at step t is this over the fourth root of t.
    random_state : int or RandomState, optional
        Seeds the random points.

    Attributes
    ----------
    x_ : ndarray
        The point, without the random part.
    n_steps_ : int
        The updates so far.

    Examples
    --------
    >>> learner = BanditGradientDescent([0.0], Box(0, 1), random_state=0)
    >>> for _ in range(1000):
    ...     learner.update(-learner.select()[0])
    >>> bool(learner.x_[0] > 0.9)
    True
    """

    _saved_fields: ClassVar[Fields] = {
        "_descent": Instance(OnlineGradientDescent),
        "_centre": AnyShape(),
        "_radii": Either(AnyShape(), NUMBER),
        "_source": RANDOM_STATE,
        "_usual_loss": NUMBER,
        "_direction": OrNone(AnyShape()),
    }

    def __init__(
        self,
        x0: ArrayLike,
        constraint: Constraint,
        *,
        perturbation: float = 0.5,
        random_state: Seed = None,
    ) -> None:
        self._descent = OnlineGradientDescent(x0, constraint)
        geometry = _geometry(constraint, self.x_.shape)
        if geometry is None:
            raise refusal("constraint", "a Ball, an L1Ball, a Simplex or a bounded Box", constraint)
        self._centre = geometry.centre
        self._radii = geometry.radii
        self.perturbation = check_number("perturbation", perturbation, 0, 1, "()")
        self._source = own_source(random_state)
        self._usual_loss = 0.0
        self._direction: Floats | None = None

    @property
    def x_(self) -> Floats:
        """The point, without the random part."""
        return self._descent.x_

    @property
    def n_steps_(self) -> int:
        """The updates so far."""
        return self._descent.n_steps_

    @property
    def _share(self) -> float:
        return self.perturbation / (self.n_steps_ + 1) ** 0.25

    def select(self) -> Floats:
        """Return the point to play. It is the same until the next `update`."""
        if self._direction is None:
            direction = np.where(self._radii > 0, self._source.standard_normal(self.x_.shape), 0.0)
            if isinstance(self._descent.constraint, Simplex):
                direction -= direction.mean()
            self._direction = direction / (norm(direction) or 1)
        return self.x_ + self._share * (self._centre + self._radii * self._direction - self.x_)

    def update(self, loss: float) -> None:
        """Learn the loss at the point played.

        Parameters
        ----------
        loss : float
            Of what `select` returned.
        """
        loss = check_number("loss", loss, -_MAX_LOSS, _MAX_LOSS)
        if self._direction is None:
            raise ValueError("update needs a point that was played. Call select first.")
        surprise = loss - (self._usual_loss if self.n_steps_ else loss)
        # The descent adapts to the size of the gradients, so constant factors are left out.
        reach = self._share * np.where(self._radii > 0, self._radii, 1)
        self._descent.update(surprise * self._direction / reach)
        self._usual_loss = loss - _BASELINE_DECAY * surprise
        self._direction = None

    def _unkept_parameters(self) -> Values:
        return {"x0": self.x_, "constraint": self._descent.constraint, "random_state": 0}

    def _check_fields(self) -> None:
        arrays = (self._centre, self._radii, self._direction)
        shapes = {np.shape(array) for array in arrays if array is not None}
        require(shapes <= {(), self.x_.shape}, "the point and its perturbation")


class Hedge:
    """Multiplicative weights over experts (Freund and Schapire, 1997).

    By default the rate adapts as in AdaHedge (de Rooij et al., 2014), which needs neither the
    horizon nor the range of the losses.

    Parameters
    ----------
    n_experts : int
        The number of weights.
    learning_rate : float, optional
        A fixed rate: an expert's weight is in proportion to ``exp(-learning_rate * total loss)``.

    Attributes
    ----------
    losses_ : (n_experts,) ndarray
        Each expert's total.
    regret_ : float
        The total of the weighted losses, less the best expert's.

    Examples
    --------
    >>> hedge = Hedge(2, learning_rate=np.log(3))
    >>> hedge.update([0, 1])
    >>> hedge.select()
    array([0.75, 0.25])
    """

    _saved_fields: ClassVar[Fields] = {
        "losses_": Numbers("n_experts"),
        "n_steps_": COUNT,
        "_loss": NUMBER,
        "_mixability_gap": NUMBER,
    }

    def __init__(self, n_experts: int, learning_rate: float | None = None) -> None:
        self.n_experts = check_integer("n_experts", n_experts, 1, _MAX_EXPERTS)
        self.learning_rate = _check_rate(learning_rate)
        self.losses_: Vector = np.zeros(n_experts)
        self.n_steps_ = 0
        self._loss = 0.0
        self._mixability_gap = 0.0

    @property
    def regret_(self) -> float:
        """The total of the weighted losses, less the best expert's."""
        return self._loss - float(self.losses_.min())

    @np.errstate(over="ignore")
    def _mix(self, totals: Vector) -> tuple[Vector, float]:
        """Return the weights for some totals, and the soft minimum of those."""
        least = float(totals.min())
        if self.learning_rate:
            temperature = 1 / self.learning_rate
        else:
            temperature = self._mixability_gap / math.log(max(self.n_experts, 2))
        if temperature:
            weights = np.exp((least - totals) / temperature)
        else:
            weights = np.where(totals == least, 1.0, 0.0)
        return weights / weights.sum(), least - temperature * math.log(weights.mean())

    def select(self) -> Vector:
        """Return the weight of each expert. They sum to 1."""
        weights, _ = self._mix(self.losses_)
        return weights

    def update(self, losses: ArrayLike) -> None:
        """Learn every expert's loss.

        Parameters
        ----------
        losses : (n_experts,) array-like
            Those of this round.
        """
        latest = shaped("losses", losses, self.losses_.shape).ravel()
        if np.abs(latest).max() > _MAX_LOSS:
            raise ValueError("losses has values past 1e150. Rescale them.")
        # A loss that all the experts share changes no gap, and would drown it in rounding.
        behind = self.losses_ - self.losses_.min()
        excess = latest - latest.min()
        weights, before = self._mix(behind)
        _, after = self._mix(behind + excess)
        self._loss += float(weights @ latest)
        self._mixability_gap += max(float(weights @ excess) - (after - before), 0)
        self.losses_ = self.losses_ + latest
        self.n_steps_ += 1
