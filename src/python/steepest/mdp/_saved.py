"""The fields of a model in a file, and the draft that they make."""

import numpy as np

from steepest._base.fields import Field, Fields, Values
from steepest._base.kinds import FLAG, NUMBER, TEXT, Instance, Integers, Items, Numbers, OrNone
from steepest._base.types import Indices, contiguous
from steepest._validation.arrays import real_view
from steepest.mdp._draft import Draft
from steepest.mdp._matrices import kernel_indices

SAVED_FIELDS: Fields = {
    "states": Instance(tuple, range, list),
    "actions": Instance(tuple, range, list),
    "first_pair": Integers(None),
    "pair_actions": Integers(None),
    "rows": Field(OrNone(Integers(None)), default=None),
    "first_entry": Integers(None),
    "successors": Integers("entries"),
    "probabilities": Numbers("entries"),
    "rewards": Numbers(None),
    "rewards_by_entry": FLAG,
    "can_end": FLAG,
    "must_end": FLAG,
    "discount": NUMBER,
    "start": OrNone(Numbers(None)),
    "minimize": FLAG,
    "label_names": Field(Items(TEXT, "labels"), default=()),
    "label_states": Field(Items(Integers(None), "labels"), default=()),
}


def draft_of_fields(saved: Values) -> Draft:
    first_pair = np.array(saved["first_pair"], np.int64)
    first_entry = np.array(saved["first_entry"], np.int64)
    actions = np.array(saved["pair_actions"], np.int32)
    by_entry = saved["rewards_by_entry"]
    # A model keeps the rewards of its entries, and copies those of its pairs.
    rewards = np.array(saved["rewards"], float) if by_entry else contiguous(saved["rewards"], float)
    rows = None if saved.get("rows") is None else kernel_indices(real_view("rows", saved["rows"]))
    successors = real_view("successors", saved["successors"]).astype(np.int32, copy=False)
    probabilities = real_view("probabilities", saved["probabilities"]).astype(float, copy=False)
    arrays = (first_pair, first_entry, actions, rewards, successors, probabilities)
    fit_together = (
        all(array.ndim == 1 for array in arrays)
        and len(first_pair) > 1
        and len(first_entry) > 0
        and (len(first_entry) == len(actions) + 1 if rows is None else rows.shape == actions.shape)
        and not (by_entry and rows is not None)
        and _are_offsets(first_pair, len(actions))
        and _are_offsets(first_entry, len(successors))
        and len(probabilities) == len(successors)
        and len(rewards) == len(successors if by_entry else actions)
        and ((actions >= 0) & (actions < len(saved["actions"]))).all()
    )
    if not fit_together:
        raise ValueError("the arrays of the MDP do not fit together")
    return Draft(
        first_pair,
        actions,
        [(first_entry, successors, probabilities)],
        rows,
        (lambda taken, entries: rewards) if by_entry else rewards,
        bool(saved["can_end"]),
        sharing="given",
    )


def groups_of_fields(saved: Values) -> dict[str, Indices]:
    groups = [np.array(group, np.int64) for group in saved["label_states"]]
    if any(((group < 0) | (group >= len(saved["states"]))).any() for group in groups):
        raise ValueError("the labels of the MDP name states that it does not have")
    return dict(zip(saved["label_names"], groups, strict=True))


def _are_offsets(offsets: Indices, total: int) -> bool:
    return bool(offsets[0] == 0 and offsets[-1] == total and (offsets[1:] >= offsets[:-1]).all())
