"""Measures how a fit scales with threads, and estimates it for more cores than the machine has.

``python -m benchmarks.scaling ridge lasso`` prints the estimates for those fits. With ``--profile``
it lists the functions in which 16 threads would spend their time, and so finds the serial parts.
"""

import argparse
import contextlib
import cProfile
import gc
import pstats
import time
import warnings
from typing import NamedTuple

import threadpoolctl

import steepest
from benchmarks.report import peak_megabytes
from benchmarks.threaded_fits import FITS
from steepest import _native

MANY_THREADS = (16, 64)


class Estimate(NamedTuple):
    seconds: float  # the serial time, plus that of each parallel region's busiest thread
    work: float  # the time of all the threads together
    n_regions: int


def critical_path_clock():
    return time.process_time() - _native.rehearsal_savings()


@contextlib.contextmanager
def rehearsing(n_threads):
    """Cut the work for ``n_threads``, but run it on this thread. BLAS counts as serial."""
    with threadpoolctl.threadpool_limits(1), steepest.config_context(n_threads=n_threads):
        _native.set_rehearsing(True)
        try:
            yield
        finally:
            _native.set_rehearsing(False)


def estimate(call, n_threads):
    gc.collect()
    with rehearsing(n_threads):
        before = critical_path_clock(), time.process_time(), _native.rehearsed_jobs()
        call()
        after = critical_path_clock(), time.process_time(), _native.rehearsed_jobs()
    return Estimate(*(end - start for start, end in zip(before, after, strict=True)))


def best_estimates(call, counts, rounds):
    """The thread counts alternate. Noise only ever lengthens a region, so the least is kept."""
    runs = [[estimate(call, count) for count in counts] for _ in range(rounds)]
    return {count: min(found) for count, *found in zip(counts, *runs, strict=True)}


def real_seconds(call, counts, rounds):
    times = {count: [] for count in counts}
    for count in counts * rounds:
        gc.collect()
        with threadpoolctl.threadpool_limits(count):
            start = time.perf_counter()
            call()
            times[count].append(time.perf_counter() - start)
    return {count: min(found) for count, found in times.items()}


def memory(name, n_threads):
    setup = f"from benchmarks.threaded_fits import FITS; call = FITS[{name!r}].prepare()"
    return peak_megabytes(setup, "call()", n_threads)


def print_profile(call, n_threads):
    profile = cProfile.Profile(critical_path_clock)
    with rehearsing(n_threads):
        profile.runcall(call)
    pstats.Stats(profile).strip_dirs().sort_stats("tottime").print_stats(25)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fits", nargs="+", choices=FITS)
    parser.add_argument("--threads", type=int, nargs="+", default=MANY_THREADS[:1])
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--profile", action="store_true")
    parser.add_argument("--real", action="store_true", help="time real threads, and estimate none")
    parser.add_argument("--memory", action="store_true", help="measure peak memory alone")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    counts = [1, *options.threads]
    for name in options.fits:
        if options.memory:
            print(name, {count: f"{memory(name, count):.0f} MB" for count in options.threads})
            continue
        call = FITS[name].prepare()
        if options.real:
            times = real_seconds(call, counts, options.rounds)
            for count in options.threads:
                ratio = times[1] / times[count]
                print(f"{name}: {times[1]:.3f} s on one thread, {ratio:.2f} times on {count}")
            continue
        found = best_estimates(call, counts, options.rounds)
        one = found.pop(1).seconds
        for count, (seconds, work, n_regions) in found.items():
            print(
                f"{name}: {one:.3f} s on one thread, an estimated {one / seconds:.1f} times on "
                f"{count}, with {work / one:.2f} times the work in {n_regions:,} regions"
            )
        if options.profile:
            print_profile(call, options.threads[-1])


if __name__ == "__main__":
    main()
