"""Gives a new network its first values."""

from collections.abc import Iterator, Sequence

import numpy as np

from steepest._backends.neural.memory import Model
from steepest._backends.neural.plan import Draw, Stage, every_stage
from steepest.neural._layers import Conv1D, Dropout, Embedding, Parallel, Residual

# Under the root of Glorot's bound, as in scikit-learn.
_GAIN = 6
_SIGMOID_GAIN = 2
_FILTER_GROWTH = 10


def _last_learners(stages: Sequence[Stage]) -> Iterator[Stage]:
    """Yield the stages whose parameters set the size of a list's output."""
    for stage in reversed(stages):
        if isinstance(stage.layer, Parallel):
            found = [own for branch in stage.branches for own in _last_learners(branch)]
        else:
            found = [stage] if stage.parameters else []
        if found:
            yield from found
            return


def _readers(stages: Sequence[Stage]) -> Iterator[Stage]:
    """Yield the stages that read a list's input, looking past dropout and into branches."""
    first = next((stage for stage in stages if not isinstance(stage.layer, Dropout)), stages[-1])
    if isinstance(first.layer, Parallel):
        for branch in first.branches:
            yield from _readers(branch)
    else:
        yield first


def _favour_word_vectors(model: Model) -> None:
    """Shrink drawn word vectors and grow the filters that read them, which leaves their product.

    Steps of one size then move the vectors more, and the filters less. So the filters stay unlike
    each other, and a text net learns sooner and generalises better.
    """
    first, *rest = model.stages
    words = first.layer
    if not isinstance(words, Embedding) or words.vectors is not None or words.frozen:
        return
    readers = list(_readers(rest))
    if all(isinstance(stage.layer, Conv1D) for stage in readers):
        model.views(first)[0][...] /= _FILTER_GROWTH
        for stage in readers:
            model.views(stage)[0][...] *= _FILTER_GROWTH


def draw_start(model: Model, source: "np.random.RandomState") -> None:
    """The branches of n residual blocks end in weights of 1/n of the usual variance.

    Otherwise each block would multiply the variance of the values, which would grow exponentially.
    """
    stages = list(every_stage(model.stages))
    activations = {stage.activation for stage in stages} - {"identity"}
    gain = _SIGMOID_GAIN if activations == {"sigmoid"} else _GAIN
    blocks = [stage for stage in stages if isinstance(stage.layer, Residual)]
    ends = {stage.number for block in blocks for stage in _last_learners(block.branches[0])}
    for stage in stages:
        draw = Draw(source, gain / len(blocks) if stage.number in ends else gain)
        arrays = model.views(stage) + model.statistics_of(stage)
        for own, array in zip(stage.parameters + stage.statistics, arrays, strict=True):
            if callable(own.start):
                own.start(array, draw)
            else:
                array[...] = own.start
    _favour_word_vectors(model)
