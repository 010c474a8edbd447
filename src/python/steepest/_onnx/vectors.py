"""Steps on the vectors of a graph, whose lengths are known only when it runs."""

import numpy as np

from steepest._onnx.graph import Operand, Value


def places(vector: Value) -> Value:
    """0, 1, 2 and so on, one for each entry."""
    return vector.graph.node("Range", 0, vector.apply("Size"), 1)


def running_count(mask: Value) -> Value:
    return mask.astype(np.int64).apply("CumSum", 0)


def latest(mask: Value) -> Value:
    """For each entry, the place of the last true one up to it. The first must be true."""
    return places(mask).compress(mask)[running_count(mask) - 1]


def previous(vector: Value) -> Value:
    """The entry before each, and the last before the first."""
    return vector[places(vector) - 1]


def following(vector: Value) -> Value:
    """The entry after each, and the first after the last."""
    return vector[(places(vector) + 1) % vector.apply("Size")]


def side_by_side(*vectors: Value) -> Value:
    columns = [vector.apply("Unsqueeze", [1]) for vector in vectors]
    return vectors[0].graph.node("Concat", *columns, axis=1)


def true_entries(mask: Value) -> tuple[Value, Value]:
    """The rows and the columns of a matrix's true entries, row by row."""
    found = mask.apply("NonZero")
    return found[0], found[1]


def glue(first: Value, second: Operand) -> Value:
    return first.apply("StringConcat", second)


def _join_pairs(pieces: Value, offsets: Value) -> tuple[Value, Value, Value]:
    is_first = (offsets % 2).equals(0)
    partners = following(is_first).choose("", following(pieces))
    halves = offsets.compress(is_first) / 2
    goes_on = halves.apply("ReduceSum", keepdims=0) > 0
    return goes_on, glue(pieces, partners).compress(is_first), halves


def join_runs(pieces: Value, starts: Value) -> Value:
    """Join each run of strings into one. ONNX joins only pairs, so this halves them in turn."""
    offsets = places(starts) - latest(starts)
    return pieces.graph.loop(_join_pairs, [pieces, offsets], [object, np.int64])[0]
