"""Passes the extra arguments of a cross-validated fit to its splitter and its scorer."""

from typing import ClassVar, NamedTuple

import sklearn
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from steepest._base.types import Indices


class Metadata(NamedTuple):
    """Keyword arguments for `checked_splits`, and for the scorer."""

    splitter: dict[str, object]
    scorer: dict[str, object]

    def scorer_on(self, rows: Indices, n_rows: int) -> dict[str, object]:
        """Return the scorer's arguments, cut to ``rows`` where they have a value for each row."""
        return {
            name: _safe_indexing(value, rows) if _has_rows(value, n_rows) else value
            for name, value in self.scorer.items()
        }


def _has_rows(value: object, n_rows: int) -> bool:
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
    return shape[:1] == (n_rows,)


class RoutesMetadata:
    """For an estimator with ``cv``, and perhaps ``scoring``. It precedes ``BaseEstimator``.

    With scikit-learn's routing off, the splitter gets ``groups`` and the scorer ``sample_weight``.
    With it on, each gets what it requests. A scorer given by name cannot request anything, and
    always gets ``sample_weight``.
    """

    # The estimator has no use of its own for groups, so its splitter's request decides.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}
    # Whether `score` calls the scorer too.
    _scores_by_scoring: ClassVar[bool] = False

    def get_metadata_routing(self) -> MetadataRouter:
        """Return what the estimator, its splitter and its scorer request."""
        return self._helpers_router().add_self_request(self)

    def _helpers_router(self) -> MetadataRouter:
        router = MetadataRouter(owner=type(self).__name__)
        splitting = MethodMapping().add(caller="fit", callee="split")
        router.add(splitter=getattr(self, "cv", None), method_mapping=splitting)
        scoring = MethodMapping().add(caller="fit", callee="score")
        if self._scores_by_scoring:
            scoring.add(caller="score", callee="score")
        return router.add(scorer=self._own_scorer(), method_mapping=scoring)

    def _own_scorer(self) -> object:
        scoring = getattr(self, "scoring", None)
        return scoring if callable(scoring) else None

    def _route(self, method: str, **metadata: object) -> Metadata:
        """Share out the arguments of "fit" or "score". Those that are None count as not given.

        In a fit, ``sample_weight`` is the checked vector, so that its rows can be taken.
        """
        given = {name: value for name, value in metadata.items() if value is not None}
        weights = {name: given[name] for name in given.keys() & {"sample_weight"}}
        if given and sklearn.get_config()["enable_metadata_routing"]:
            is_named = self._own_scorer() is None
            # A fit uses the weights itself. A score can only hand them on.
            router = self if method == "fit" or is_named else self._helpers_router()
            routed = process_routing(router, method, **given)
            scorer = weights if is_named else routed["scorer"]["score"]
            return Metadata(dict(routed["splitter"].get("split", {})), dict(scorer))
        known = {"sample_weight", "groups"} if method == "fit" else {"sample_weight"}
        if unknown := given.keys() - known:
            raise ValueError(
                f"{method} takes {min(unknown)} only for a splitter or a scorer that requests it, "
                "after sklearn.set_config(enable_metadata_routing=True)."
            )
        return Metadata({"groups": given.get("groups")}, weights)
