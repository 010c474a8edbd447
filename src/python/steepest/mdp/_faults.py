"""Errors that point at a place in a model."""

import reprlib

_REMEDIES = {
    "normalize": "Pass normalize=True to rescale them.",
    "terminal": "If episodes end there, name it in terminal.",
}
_brief = reprlib.Repr()
_brief.maxstring = 80
_brief.maxother = 80
shown = _brief.repr

NO_LABELS = "Labels come from a .lab file beside a .tra file, and this model has none."


class ModelError(ValueError):
    """``state`` and ``action`` are indices, from which a file's reader can find the line."""

    def __init__(
        self,
        argument: str,
        problem: str,
        state: int,
        action: int | None = None,
        remedy: str | None = None,
    ) -> None:
        super().__init__(f"{argument}: {problem} {_REMEDIES.get(remedy or '', '')}".rstrip())
        self.problem = problem
        self.state = state
        self.action = action
        self.remedy = remedy

    def __reduce__(self) -> tuple[type[ValueError], tuple[object, ...]]:
        return ValueError, self.args


class NoFiniteValueError(Exception):
    """With discount 1, the sum of rewards from a state has no finite limit."""

    def __init__(self, state: int, problem: str) -> None:
        self.state = state
        self.problem = problem
