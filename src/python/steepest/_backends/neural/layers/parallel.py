"""Branches that read one input, and whose outputs are joined along the last axis."""

import numpy as np

from steepest._backends.neural.plan import Batch, Call, Result
from steepest._base.types import Floats


def forward(call: Call, x: Batch) -> Result:
    results = [branch(x) for branch in call.branches]
    outputs = [result.output for result in results]
    ends = np.cumsum([output.shape[-1] for output in outputs])

    def backward(g: Floats) -> tuple[Floats | None, list[Floats]]:
        shares = np.split(g, ends[:-1], axis=-1)
        found = [result.backward(share)[0] for result, share in zip(results, shares, strict=True)]
        terms = [term for term in found if term is not None]
        return np.sum(terms, axis=0) if terms else None, []

    return Result(np.concatenate(outputs, axis=-1), backward)
