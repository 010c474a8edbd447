"""Counts the CPUs that this process may use. joblib can too, but is slow to import."""

import math
import os
from collections.abc import Iterator

_OWN_CGROUPS = "/proc/self/cgroup"
_CGROUP_ROOT = "/sys/fs/cgroup"


def usable_cpus() -> int:
    """Return the least of the process's affinity, its cgroups' quotas and joblib's own limit."""
    limits = [os.cpu_count() or 1, *_cgroup_quotas()]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    if (chosen := os.environ.get("LOKY_MAX_CPU_COUNT", "").strip()).isdecimal():
        limits.append(int(chosen))
    return min(limit for limit in limits if limit)


def _cgroup_quotas() -> Iterator[int | None]:
    """The quota of the process's own cgroup and of each one above it, since they all bind it."""
    for folder in _own_and_parents(_CGROUP_ROOT, controller=""):
        yield _quota(folder, "cpu.max")
    # The first version of cgroups has a tree for each controller.
    for folder in _own_and_parents(os.path.join(_CGROUP_ROOT, "cpu"), controller="cpu"):
        yield _quota(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us")


def _own_and_parents(root: str, controller: str) -> Iterator[str]:
    """In a container, the root is often the process's own cgroup, and the others do not exist."""
    yield root
    for line in _read(_OWN_CGROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            folder = root
            for name in filter(None, path.split("/")):
                folder = os.path.join(folder, name)
                yield folder


def _quota(folder: str, *names: str) -> int | None:
    """The files hold a quota and then its period. A quota of "max" or of -1 is none."""
    fields = " ".join(_read(os.path.join(folder, name)) for name in names).split()
    try:
        quota, period = map(int, fields)
    except ValueError:
        return None
    return math.ceil(quota / period) if quota > 0 and period > 0 else None


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
