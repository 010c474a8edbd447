"""The sum of the input and a branch's output."""

from steepest._backends.neural.plan import Call, Result
from steepest._base.types import Floats


def forward(call: Call, x: Floats) -> Result:
    (branch,) = call.branches
    inner = branch(x)

    def backward(g: Floats) -> tuple[Floats, list[Floats]]:
        through_branch, _ = inner.backward(g)
        assert through_branch is not None
        return through_branch + g, []

    return Result(inner.output + x, backward)
