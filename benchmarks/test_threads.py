from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from benchmarks.report import THREADS, seconds
from benchmarks.scaling import MANY_THREADS, best_estimates, memory, real_seconds
from benchmarks.threaded_fits import FITS

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
# A fit is repeated for about so long, on each number of threads.
SECONDS = 2
MOST_ROUNDS = 7


@pytest.mark.parametrize("name", FITS)
def test_scaling(record_columns, name):
    call = FITS[name].prepare()
    first_call = real_seconds(call, [THREADS], rounds=1)[THREADS]
    rounds = max(min(round(SECONDS / first_call), MOST_ROUNDS), 1)
    real = real_seconds(call, [1, THREADS], rounds)
    estimates = best_estimates(call, MANY_THREADS, (rounds + 1) // 2)
    counts = 2, max(MANY_THREADS)
    with ThreadPoolExecutor() as processes:
        peaks = list(processes.map(partial(memory, name), counts))

    columns = {
        "fit": FITS[name].title,
        "one thread": seconds(real[1]),
        f"measured on {THREADS}": f"{real[1] / real[THREADS]:.2f}x",
    }
    for count, estimate in estimates.items():
        columns[f"estimate for {count}"] = f"{real[1] / estimate.seconds:.1f}x"
    for count, peak in zip(counts, peaks, strict=True):
        columns[f"memory on {count}"] = f"{peak:.0f} MB"
    record_columns(columns)
