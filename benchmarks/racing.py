"""Times our code beside its peers, and finds the fastest of them.

Each peer runs once, in a heat, and is stopped when it has lost. The contestants that are quick
then run again in turns, and a contestant's time is the median of those later runs.
"""

import contextlib
import functools
import gc
import importlib.util
import math
import multiprocessing
import os
import signal
import statistics
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import threadpoolctl

from benchmarks.report import THREADS

MAX_RUNS = 6
# Idle BLAS threads spin for a while after a call, and would slow whoever runs next.
_PAUSE_SECONDS = 0.2
# A heat may last this much longer than the best so far, which allows for a cold start.
_GRACE_SECONDS = 0.5
# Until a peer has given a good answer, a heat may last this many times the first one.
_PATIENCE = 5
# A contestant whose first run is longer than this does not run again.
_LONG_SECONDS = 3
# No run starts once a contestant's later runs, with their pauses, have taken this long.
_REPEAT_SECONDS = 1.5
# After its second run, a peer goes on only while it is within this factor of the fastest.
_CLOSE = 1.3


class Peer(NamedTuple):
    """A peer that may not be installed, or has work to do before the clock starts.

    ``prepare()`` imports, compiles and converts, and returns the call to time. A signal cannot
    stop a long native call, so such a peer has its heat ``in_child``. Its ``prepare`` and its
    result must then pickle.
    """

    package: str
    prepare: Callable
    in_child: bool = False


def is_installed(peer):
    return not isinstance(peer, Peer) or importlib.util.find_spec(peer.package) is not None


class _Behind(BaseException):
    """Stops a peer. It is no `Exception`, so that the peer does not catch it."""


@contextlib.contextmanager
def _stopped_after(limit):
    is_behind = False

    def stop(*_):
        nonlocal is_behind
        is_behind = True
        raise _Behind

    previous = signal.signal(signal.SIGALRM, stop)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, limit if limit < math.inf else 0)
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except (_Behind, Exception):
        # Compiled code may wrap the interruption in an error of its own.
        if not is_behind:
            raise
    finally:
        signal.signal(signal.SIGALRM, previous)


def timed(call, repeats=1):
    """Return the time of one call, and its result."""
    start = time.perf_counter()
    for _ in range(repeats):
        result = call()
    return (time.perf_counter() - start) / repeats, result


def _child_heat(prepare, repeats, parent):
    os.setsid()  # so that the peer's own workers are stopped with it
    multiprocessing.set_start_method(None, force=True)  # and they start as they would for a user
    warnings.simplefilter("ignore")
    call = prepare()
    with threadpoolctl.threadpool_limits(THREADS):
        parent.send("ready")
        outcome = timed(call, repeats)
    parent.send("finished")
    parent.send(outcome)


def _heat_in_child(prepare, repeats, limit):
    """Return the time and the result, or None. A plain fork could hang a peer's threads."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.preloaded"])
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_child_heat, args=(prepare, repeats, sender))
    child.start()
    sender.close()
    try:
        receiver.recv()
        if not receiver.poll(limit):
            return None
        receiver.recv()
        return receiver.recv()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.kill()
        child.join()
        receiver.close()


class Contestant:
    def __init__(self, name, entry, repeats):
        self.name = name
        self.times = []
        self.result = None  # of the first run
        self._entry = entry
        self._repeats = repeats

    @functools.cached_property
    def _call(self):
        return self._entry.prepare() if isinstance(self._entry, Peer) else self._entry

    @property
    def time(self):
        return statistics.median(self.times[1:] or self.times or [math.inf])

    def run(self, limit=math.inf, repeats=None):
        """A run that is stopped at the ``limit`` leaves no time."""
        repeats, outcome = repeats or self._repeats, None
        limit = limit * repeats + _GRACE_SECONDS
        if limit < math.inf and isinstance(self._entry, Peer) and self._entry.in_child:
            outcome = _heat_in_child(self._entry.prepare, repeats, limit)
        else:
            call = self._call
            # Preparing may have loaded a library with threads of its own.
            with threadpoolctl.threadpool_limits(THREADS):
                gc.collect()
                time.sleep(_PAUSE_SECONDS)
                with _stopped_after(limit):
                    outcome = timed(call, repeats)
        if outcome is not None:
            if not self.times:
                self.result = outcome[1]
            self.times.append(outcome[0])

    def wants_another_run(self):
        spent = sum(took * self._repeats + _PAUSE_SECONDS for took in self.times[1:])
        is_quick = self.times[0] < _LONG_SECONDS
        return is_quick and len(self.times) < MAX_RUNS and spent < _REPEAT_SECONDS


def _heats(ours, peers, close_enough):
    """Return the peers that finish with a good answer, or else the first peer."""
    finalists = []
    for peer in peers:
        peer.run(limit=min((other.time for other in finalists), default=_PATIENCE * peers[0].time))
        if peer.times and (close_enough is None or close_enough(ours.result, peer.result)):
            finalists.append(peer)
    return finalists or peers[:1]


def _next_round(ours, finalists):
    best = min(peer.time for peer in finalists)
    close = [peer for peer in finalists if len(peer.times) == 1 or peer.time < _CLOSE * best]
    return [each for each in (ours, *close) if each.wants_another_run()]


def run_race(ours, peers, close_enough):
    """Time the contestants, and return the fastest peer."""
    # Or each collection would walk all the objects of every library that is loaded.
    gc.collect()
    gc.freeze()
    try:
        ours.run(repeats=1)
        finalists = _heats(ours, peers, close_enough)
        while contestants := _next_round(ours, finalists):
            for contestant in contestants:
                contestant.run()
    finally:
        gc.unfreeze()
    return min(finalists, key=lambda peer: peer.time)
