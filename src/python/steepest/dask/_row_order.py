"""Keeps the rows of X, y and the weights paired, where Dask does not.

Dask optimises each collection apart. So two selections of columns from one frame get a shuffle
each, and a shuffle on disk gives its rows in the order in which its tasks happened to run. The
number of partitions that rows are hashed to depends on the columns too, as reads of few columns
are fused. So does the order of a groupby's rows. Unoptimised, the two selections share the tasks of
one shuffle, which then runs once.

An array from ``values`` or ``to_dask_array`` is already optimised, and keeps no trace of its frame.
"""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeGuard

import numpy as np

from steepest._base.extras import import_extra
from steepest.dask._types import Expression, Frame, LazyRows, Partition

if TYPE_CHECKING:
    from dask.delayed import Delayed

# Dask names a task after its class of expression, in lower case, with a token after a hyphen.
_DISK_READ = "diskshuffle-"
_DISK_WRITE = "shuffle-partition-"
_SHUFFLES = (
    _DISK_READ,
    "simpleshuffle-",
    "taskshuffle-",
    "p2pshuffle-",
    "hashjoinp2p-",
    "broadcastjoin-",
)
_TREE = "-tree-"
_SORT = "set_partitions_pre"
_SOURCE_COLUMN = "__steepest_source_partition__"


class Plan(NamedTuple):
    """The tasks that give the blocks of one input."""

    blocks: "list[Delayed]"
    shuffles: dict[str, int]  # the number of partitions of each, by its name
    sorts: bool  # whether one of them is a sort
    groupings: list[int]  # the numbers of partitions that groupbys sum over
    by_index: bool  # whether the rows are sorted by a frame's index


def is_frame(data: object) -> TypeGuard[Frame]:
    return hasattr(data, "known_divisions")


def _name_of(key: object) -> str:
    return key[0] if isinstance(key, tuple) and isinstance(key[0], str) else ""


def _is_call(node: object) -> bool:
    """A shuffle that has been persisted keeps its name, but is data or an alias of data."""
    return isinstance(node, tuple | import_extra("dask._task_spec", "dask").Task)


def _groupings(graph: Mapping[object, Any]) -> list[int]:
    """The number of partitions that each groupby sums over, which decides the groups' order."""
    counts: Counter[str] = Counter()
    for key in [key for key in graph if _TREE in _name_of(key)]:
        match graph[key]:
            case (_, _, [inputs], {"levels": _}):
                name = _name_of(key)
                counts[name] += sum(_name_of(each) != name for each in inputs)
    return sorted(set(counts.values()))


def plan_of(collection: LazyRows) -> Plan:
    """Take a collection's tasks as they are. Fusing them would copy those that inputs share."""
    blocks = collection.to_delayed(optimize_graph=False)
    blocks = list(blocks.ravel()) if isinstance(blocks, np.ndarray) else blocks
    graph = blocks[0].dask
    named = [key for key in graph if _name_of(key).startswith(_SHUFFLES)]
    shuffles = Counter(_name_of(key) for key in named if _is_call(graph[key]))
    by_index = is_frame(collection) and collection.known_divisions
    sorts = any(_SORT in _name_of(key) for key in graph)
    return Plan(blocks, dict(shuffles), sorts, _groupings(graph), by_index)


def optimized_plan(collection: LazyRows) -> Plan:
    return plan_of(collection.optimize(fuse=False) if is_frame(collection) else collection)


def _steps_across_rows(expression: Expression) -> set[str]:
    """Name the last steps on the way to a frame that do not treat each row by itself."""
    kinds = import_extra("dask.dataframe.dask_expr._expr", "dask")
    found: set[str] = set()
    seen: set[str] = set()
    pending = [expression]
    while pending:
        step = pending.pop()
        if step._name in seen or step.ndim == 0 or not step.dependencies():
            continue
        seen.add(step._name)
        if isinstance(step, kinds.Elemwise | kinds.Filter | kinds.DropnaFrame):
            pending += step.dependencies()
        else:
            found.add(type(step).__name__)
    return found


def shared_plan(collection: LazyRows, fuse_reads: bool = True) -> Plan:
    """Optimise a frame only in ways that order its rows as those of its other columns."""
    plain = plan_of(collection)
    if plain.shuffles or not is_frame(collection):
        return plain
    steps = _steps_across_rows(collection.expr)
    # Below a sample all the columns are read, and so fused alike. Unfused, it would take other
    # rows than the frame's own computation does.
    if steps == {"Sample"} or (fuse_reads and not steps):
        optimized = optimized_plan(collection)
        return plain if optimized.shuffles else optimized  # a groupby on several keys gains one
    return plan_of(collection.simplify())


def mapping_plan(collection: LazyRows) -> Plan:
    """Dask can assign an array to a frame only if it has a block for each partition."""
    return shared_plan(collection, fuse_reads=False)


def paired_plans(collections: Mapping[str, LazyRows]) -> dict[str, Plan]:
    """Plan several inputs so that they share their shuffles, or else shuffle in the same order."""
    plans = {name: shared_plan(data) for name, data in collections.items()}
    if len({frozenset(plan.shuffles) for plan in plans.values()}) <= 1:
        return plans
    if not all(map(is_frame, collections.values())):
        # The frames then go the way that the arrays have gone.
        plans = {name: optimized_plan(data) for name, data in collections.items()}
    return {name: _with_stable_shuffles(plan) for name, plan in plans.items()}


def _with_stable_shuffles(plan: Plan) -> Plan:
    """Make each shuffle on disk keep its rows in their order, as Dask's other shuffles do."""
    if not any(name.startswith(_DISK_READ) for name in plan.shuffles):
        return plan
    graph: dict[Any, Any] = dict(plan.blocks[0].dask)
    for key, task in graph.items():
        if _name_of(key).startswith(_DISK_WRITE):
            write, partition, *others = task
            graph[key] = (write, (_with_source, partition, key[1]), *others)
        elif _name_of(key).startswith(_DISK_READ) and _is_call(task):
            graph[key] = (_sorted_by_source, task)
    layer = f"stable-{_name_of(plan.blocks[0].key)}"
    graph_class = import_extra("dask.highlevelgraph", "dask").HighLevelGraph
    layered = graph_class.from_collections(layer, graph)
    delayed = import_extra("dask.delayed", "dask").Delayed
    return plan._replace(blocks=[delayed(block.key, layered, layer=layer) for block in plan.blocks])


def _with_source(partition: Partition, number: int) -> Partition:
    return partition.assign(**{_SOURCE_COLUMN: number})


def _sorted_by_source(partition: Partition) -> Partition:
    if _SOURCE_COLUMN not in partition.columns:  # it got no rows
        return partition
    order = np.argsort(partition[_SOURCE_COLUMN].to_numpy(), kind="stable")
    return partition.iloc[order].drop(columns=_SOURCE_COLUMN)


class Measured(NamedTuple):
    """An input whose blocks are in memory."""

    plan: Plan
    lengths: list[int]
    unique_index: bool


def _in_one_order(a: Measured, b: Measured) -> bool:
    if a.plan.groupings and b.plan.groupings and not set(a.plan.groupings) & set(b.plan.groupings):
        return False
    if a.plan.shuffles == b.plan.shuffles:
        return True
    same_counts = sorted(a.plan.shuffles.values()) == sorted(b.plan.shuffles.values())
    # Two sorts may cut their partitions at different values, and then order ties differently.
    if same_counts and (a.lengths == b.lengths or not (a.plan.sorts or b.plan.sorts)):
        return True
    return all(each.plan.by_index and each.unique_index for each in (a, b) if each.plan.shuffles)


def require_one_order(name: str, other: Measured, X_name: str, X: Measured) -> None:
    """Refuse an input whose rows may be in another order than those of X."""
    if _in_one_order(other, X):
        return
    raise ValueError(
        f"The rows of {X_name} and {name} cannot be paired: they do not come from the same merge, "
        "sort, groupby or shuffle, and Dask may order each differently. Pass columns of one Dask "
        "frame, not arrays made from them, or call persist() on the frame before you take them."
    )
