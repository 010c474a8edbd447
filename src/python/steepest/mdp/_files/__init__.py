"""Reads a model from a file: chooses the reader, and gives each fault of the model its line."""

import os
import re
from collections.abc import Collection, Hashable, Iterable

import numpy as np

from steepest._base.parameters import check_choice, check_flag, check_number, refusal
from steepest._io.files import format_suffix
from steepest._io.table import line_error
from steepest.mdp._faults import ModelError
from steepest.mdp._files.cassandra import read_cassandra
from steepest.mdp._files.source import ParsedModel, Source
from steepest.mdp._files.table import read_csv
from steepest.mdp._files.tra import read_tra
from steepest.mdp._model import MDP

_READERS = {"csv": read_csv, "cassandra": read_cassandra, "tra": read_tra}
_SUFFIXES = {
    ".csv": "csv",
    ".tsv": "csv",
    ".mdp": "cassandra",
    ".pomdp": "cassandra",
    ".tra": "tra",
}
_STARTS_CASSANDRA = re.compile(r"(discount|values|states|actions|observations)\s*:", re.IGNORECASE)
_STARTS_TRA = re.compile(r"mdp|dtmc|ctmc|ma|\d+(\s+\d+){1,3}", re.IGNORECASE)


def read_mdp(
    path: str | os.PathLike[str],
    discount: float | None = None,
    *,
    format: str | None = None,
    terminal: Hashable | Collection[Hashable] | None = None,
    minimize: bool | None = None,
    normalize: bool = False,
    rewards: str | os.PathLike[str] | Collection[str | os.PathLike[str]] | None = None,
    encoding: str = "utf-8-sig",
) -> MDP:
    r"""Read a table of transitions, a file in Cassandra's format, or PRISM's or Storm's ``.tra``.

    Parameters
    ----------
    path : str or path
        The file, which may be compressed with gzip.
    discount : float, optional
        From 0 to 1. It overrides the file's, and only Cassandra's format holds one. A ``.tra``
        file with no rewards needs none, and gets 1.
    format : {"csv", "cassandra", "tra"}, optional
        By default the extension decides, or else the content.
    terminal : label or collection of labels, optional
        The states at which the process ends. For a ``.tra`` file, also labels of its ``.lab`` file,
        and with discount 1 they are a target: to miss it has an infinite cost, as in PRISM.
    minimize : bool, optional
        Whether the rewards are costs. By default they are if the file calls them so.
    normalize : bool
        Rescale probabilities that do not sum to 1.
    rewards : path or collection of paths, optional
        The reward files of a ``.tra`` file, which add up. By default, those of the same name.
    encoding : str
        By default UTF-8, or UTF-16 if the file starts with its byte-order mark.

    Returns
    -------
    mdp : MDP
        The model.

    Raises
    ------
    ValueError
        If the file is not a valid model. The message gives the line.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "coin.csv")
    ...     _ = path.write_text("from,action,to,p,cost\nin,toss,in,1/2,1\nin,toss,out,1/2,1\n")
    ...     mdp = read_mdp(path, 0.9, terminal="out")
    >>> list(mdp.states), mdp.minimize
    (['in', 'out'], True)
    """
    if not isinstance(encoding, str):
        raise refusal("encoding", "the name of an encoding", encoding)
    source = Source(
        _check_path("path", path),
        encoding,
        terminal=[] if terminal is None else _several(terminal),
        rewards=None
        if rewards is None
        else [_check_path("rewards", file) for file in _several(rewards)],
        normalize=check_flag("normalize", normalize),
        may_lack_rewards=discount is None,
    )
    minimize = None if minimize is None else check_flag("minimize", minimize)
    return read_source(source, format, discount, minimize)


def read_source(
    source: Source,
    format: str | None,
    discount: float | None,
    minimize: bool | None,
    default_discount: float | None = None,
) -> MDP:
    if discount is not None:
        discount = check_number(source.option("discount"), discount, 0, 1, "[]")
    if format is not None:
        check_choice(source.option("format"), format, _READERS)
    lines = source.read(source.path)
    format = format or _guess_format(source.path, lines)
    if source.rewards is not None and format != "tra":
        raise ValueError(f"{source.option('rewards')} is only for a .tra file.")
    parsed = _READERS[format](source, lines)
    del lines
    if discount is None:
        discount = default_discount if parsed.discount is None else parsed.discount
    if discount is None:
        example = source.option("discount", 0.95)
        if format == "tra" and not source.from_shell:
            example += ", or 1 for reachability"
        raise ValueError(f"{source.path} holds no discount. Give one, as in {example}.")
    try:
        mdp = MDP._from_outcomes(
            parsed.outcomes,
            discount,
            states=parsed.states,
            actions=parsed.actions,
            terminal=parsed.terminal,
            start=parsed.start,
            minimize=parsed.minimize if minimize is None else minimize,
            normalize=source.normalize,
            must_end=format == "tra" and bool(source.terminal),
        )
    except ModelError as error:
        raise _with_line(error, source, parsed) from None
    mdp._groups = {name: np.array(group, np.int64) for name, group in parsed.groups.items()}
    return mdp


def _several(value: object) -> list[object]:
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [value]
    return list(value)


def _check_path(name: str, path: object) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise refusal(name, "the path of a file", path)
    return os.fsdecode(path)


def _guess_format(path: str, lines: list[str]) -> str:
    suffix = format_suffix(path)
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    first = next(filter(None, (line.partition("#")[0].strip() for line in lines)), "")
    if _STARTS_CASSANDRA.match(first):
        return "cassandra"
    return "tra" if _STARTS_TRA.fullmatch(first) else "csv"


def _with_line(error: ModelError, source: Source, parsed: ParsedModel) -> ValueError:
    message = error.problem[:1].lower() + error.problem[1:]
    if error.remedy == "normalize":
        message += f" Correct them, or rescale them with {source.option('normalize', True)}."
    elif error.remedy == "terminal":
        option = source.option("terminal", parsed.states[error.state])
        message += f" If the process ends there, say so with {option}."
    outcomes = parsed.outcomes
    at_fault = outcomes.state == error.state
    if error.action is not None:
        at_fault &= outcomes.action == error.action
    if not at_fault.any():
        at_fault = outcomes.next_state == error.state
    if not at_fault.any():
        return ValueError(f"{source.path}: {message}")
    negative = at_fault & (outcomes.probability < 0)
    line = parsed.lines[negative if negative.any() else at_fault].min()
    return line_error(source.path, line, message)
