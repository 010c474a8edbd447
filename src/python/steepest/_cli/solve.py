"""The command that solves a Markov decision process."""

import decimal
import os
import sys
from argparse import Namespace
from typing import Any

import numpy as np

import steepest
from steepest._base.parameters import check_choice, check_integer, check_number, check_positive
from steepest._base.types import Mask
from steepest._cli.output import write_csv
from steepest._io.files import opening
from steepest._io.signatures import MODEL
from steepest.mdp._faults import NO_LABELS, shown
from steepest.mdp._files import read_source
from steepest.mdp._files.source import Source, listed
from steepest.mdp._solve import METHODS

NOT_CONVERGED = 3


def solve(options: Namespace) -> int:
    settings = _settings(options)
    mdp = _read(options)
    if options.reach is not None:
        return _reach(mdp, options, settings)
    if options.horizon is not None:
        plan = steepest.mdp.backward_induction(mdp, options.horizon)
        _write(plan.to_table())
        _say(f"backward_induction over {options.horizon:,} steps", "values", plan.error_bound)
        return 0
    if options.average:
        solution: Any = steepest.mdp.average_reward(mdp, **settings)
        subject = f"gain, {solution.gain + 0.0!r} a step,"
    else:
        solution = steepest.mdp.solve(mdp, verbose=sys.stderr.isatty(), **settings)
        subject = "values"
    _write(solution.to_table())
    work = f"{solution.n_iter:,} iteration{'s' * (solution.n_iter != 1)}"
    _say(f"{solution.method}, {work}", subject, solution.error_bound)
    return 0 if solution.converged else NOT_CONVERGED


def _reach(mdp: "steepest.mdp.MDP", options: Namespace, settings: dict[str, Any]) -> int:
    target = _named(mdp, "--reach", options.reach)
    if options.expected:
        minimize = options.minimize or mdp.minimize
        result = steepest.mdp.reach_reward(mdp, target, minimize=minimize, **settings)
        measure = "expected cost" if minimize else "expected reward"
    else:
        minimize = bool(options.minimize)
        avoid = _named(mdp, "--avoid", options.avoid or [])
        result = steepest.mdp.reach_probability(
            mdp, target, minimize=minimize, avoid=avoid, steps=options.steps, **settings
        )
        measure = "probability"
    _write(result.to_table())
    subject = f"The {'least' if minimize else 'greatest'} {measure}"
    initial = result.values[mdp.start > 0]
    if len(initial) == 1:
        print(f"{subject} from the initial state is {result.start_value!r}", file=sys.stderr)
    else:
        span = f"{float(initial.min())!r} to {float(initial.max())!r}"
        print(f"{subject} from the {len(initial):,} initial states is {span}", file=sys.stderr)
    _say("reachability", "values", result.error_bound)
    return 0 if result.converged else NOT_CONVERGED


def _named(mdp: "steepest.mdp.MDP", flag: str, names: list[str]) -> Mask:
    """Flag the states that have these labels or names."""
    mask = np.zeros(mdp.n_states, bool)
    labels = mdp.labels
    wants_states = not labels.keys() >= set(names)
    places = {str(state): place for place, state in enumerate(mdp.states)} if wants_states else {}
    for name in names:
        if name in labels:
            mask |= labels[name]
        elif name in places:
            mask[places[name]] = True
        else:
            raise ValueError(
                f"{flag} names {shown(name)}, which is no label or state. The states are "
                f"{listed(mdp.states)}"
                + (
                    f", and the labels are {listed(list(labels), 20)}."
                    if labels
                    else f". {NO_LABELS}"
                )
            )
    return mask


def _settings(options: Namespace) -> dict[str, Any]:
    """Check the solver's flags before a long file is read."""
    settings: dict[str, Any] = {}
    if options.method is not None:
        method = options.method.replace("-", "_")
        settings["method"] = check_choice("--method", method, METHODS)
    if options.tol is not None:
        settings["tol"] = check_positive("--tol", options.tol)
    if options.max_iter is not None:
        settings["max_iter"] = check_integer("--max-iter", options.max_iter)
    if options.horizon is not None:
        check_integer("--horizon", options.horizon)
        _refuse(options, ["method", "tol", "max_iter"], "--horizon")
    if options.average:
        _refuse(options, ["method", "discount"], "--average")
    if options.reach is None:
        _refuse(options, ["avoid", "steps", "expected"], "a solve that has no --reach")
    else:
        _refuse(options, ["method", "discount"], "--reach")
        if options.expected:
            _refuse(options, ["avoid", "steps"], "--expected")
        else:
            _refuse(options, ["rewards"], "--reach, unless you add --expected")
    if options.steps is not None:
        check_integer("--steps", options.steps, 0)
    return settings


def _refuse(options: Namespace, names: list[str], context: str) -> None:
    for name in names:
        if getattr(options, name) is not None and getattr(options, name) is not False:
            raise ValueError(f"--{name.replace('_', '-')} does not go with {context}.")


def _read(options: Namespace) -> "steepest.mdp.MDP":
    if not _is_saved_model(options.file):
        terminal = options.terminal or []
        source = Source(
            options.file, options.encoding, terminal, options.rewards, options.normalize, True
        )
        source = source._replace(needs_rewards=options.reach is None or options.expected)
        is_undiscounted = options.average or options.reach or options.horizon is not None
        default = 1.0 if is_undiscounted else None
        return read_source(source, options.format, options.discount, options.minimize, default)
    _refuse(options, ["terminal", "normalize", "rewards", "format"], "a saved model")
    if options.reach is None:
        _refuse(options, ["minimize"], "a saved model")
    mdp = steepest.load(options.file)
    if not isinstance(mdp, steepest.mdp.MDP):
        raise ValueError(f"{options.file} holds a {type(mdp).__name__}, not an MDP.")
    if options.discount is None:
        return mdp
    return mdp.with_discount(check_number("--discount", options.discount, 0, 1, "[]"))


def _is_saved_model(path: str) -> bool:
    """A pipe can be read only once."""
    if not os.path.isfile(path):
        return False
    with opening(path) as opened:
        return opened.kind is MODEL


def _write(table: dict[str, list[Any]]) -> None:
    """Values keep every digit, since rounding would add to their error."""
    table["value"] = [value + 0.0 for value in table["value"]]
    rows = zip(*table.values(), strict=True)
    write_csv(list(table), (["" if cell is None else str(cell) for cell in row] for row in rows))
    sys.stdout.flush()


def _say(work: str, subject: str, bound: float) -> None:
    above = decimal.Context(2, decimal.ROUND_CEILING).create_decimal(repr(float(bound)))
    print(f"{work}: the error of the {subject} is at most {float(above):.2g}.", file=sys.stderr)
