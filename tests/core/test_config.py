import os
import threading

import pytest
import threadpoolctl

import steepest
from steepest._base.cpus import usable_cpus
from tests.samples import run_python

THREADS = "import steepest; print(steepest.get_config()['n_threads'])"


def test_a_context_is_undone_and_holds_for_its_thread_alone():
    before, seen = steepest.get_config(), []
    with steepest.config_context(backend="numpy", n_threads=7):
        with steepest.config_context(n_threads=5):
            assert steepest.get_config() == {"backend": "numpy", "n_threads": 5}
        assert steepest.get_config() == {"backend": "numpy", "n_threads": 7}
        thread = threading.Thread(target=lambda: seen.append(steepest.get_config()))
        thread.start()
        thread.join()
    assert seen == [before] == [steepest.get_config()]


@pytest.mark.parametrize(
    "bad", [{"backend": "cuda"}, {"n_threads": 0}, {"n_threads": 10**6}, {"n_threads": 1.5}]
)
def test_a_bad_setting_changes_nothing(bad):
    before = steepest.get_config()
    with pytest.raises(ValueError, match=next(iter(bad))):
        steepest.set_config(**{"backend": "numpy", "n_threads": 3} | bad)
    assert steepest.get_config() == before


def test_threadpoolctl_limits_the_pool():
    before = steepest.get_config()
    with threadpoolctl.threadpool_limits(1):
        assert steepest.get_config()["n_threads"] == 1
    assert steepest.get_config() == before


def test_the_environment_is_obeyed():
    shown = run_python(
        "import steepest; steepest.show_config()",
        STEEPEST_BACKEND="numba",
        STEEPEST_NUM_THREADS="5",
        STEEPEST_ISA="baseline",
        OMP_NUM_THREADS="1",
    )
    facts = dict(line.split(":", 1) for line in shown.stdout.splitlines())
    chosen = [facts[name].split()[0] for name in ("backend", "threads", "instruction set")]
    assert chosen == ["numba", "5", "baseline"]
    assert run_python(THREADS, OMP_NUM_THREADS="1,4").stdout == "1\n"


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity here")
def test_affinity_is_obeyed():
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert run_python(pin + THREADS).stdout == "1\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "max 100000\n"}, 16),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
        ({}, 16),
        ({"system.slice/app.service/cpu.max": "200000 100000"}, 2),
        ({"system.slice/cpu.max": "4 1", "system.slice/app.service/cpu.max": "8 1"}, 4),
        ({"system.slice/other.service/cpu.max": "200000 100000"}, 16),
        ({"cpu/a:b/cpu.cfs_quota_us": "500000", "cpu/a:b/cpu.cfs_period_us": "100000"}, 5),
    ],
)
def test_a_quota_of_cpus_is_obeyed(files, expected, tmp_path, monkeypatch):
    own = "3:cpuset:/\n2:cpu,cpuacct:/a:b\n0::/system.slice/app.service\n"
    for name, content in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr("steepest._base.cpus._CGROUP_ROOT", str(tmp_path))
    monkeypatch.setattr("steepest._base.cpus._OWN_CGROUPS", str(tmp_path / "own"))
    monkeypatch.setattr("os.cpu_count", lambda: 32)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT", raising=False)
    assert usable_cpus() == expected


@pytest.mark.parametrize("name", ["STEEPEST_BACKEND", "STEEPEST_NUM_THREADS", "STEEPEST_ISA"])
def test_a_bad_variable_is_named(name):
    assert (
        f"ValueError: {name}" in run_python("import steepest", check=False, **{name: "fast"}).stderr
    )


@pytest.mark.parametrize(("missing", "backend"), [([], "numba"), (["numba"], "numpy")])
def test_without_the_extension_it_warns_once_and_works(missing, backend):
    if backend == "numba":
        pytest.importorskip("numba")
    done = run_python(f"""
        import sys, warnings
        warnings.simplefilter("always")
        sys.modules.update(dict.fromkeys({["steepest._native", *missing]}))
        import steepest
        model = steepest.text.ReviewScorer().fit(["good", "bad"], [1, 0])
        assert model.predict(["good"])[0] > 0.5
        print(steepest.get_config()["backend"])
        try:
            steepest.set_config(backend="native")
        except ImportError:
            print("refused")
    """)
    assert done.stdout.split() == [backend, "refused"]
    assert done.stderr.count("extension did not load") == 1


def test_subpackages_load_lazily_and_a_missing_extra_is_named():
    done = run_python(
        """
        import sys, steepest
        assert not {"sklearn", "scipy", "numba", "matplotlib"} & set(sys.modules)
        sys.modules["matplotlib"] = None
        steepest.plot.top_words(steepest.text.ReviewScorer().fit(["good", "bad"], [1, 0]))
    """,
        check=False,
    )
    assert "pip install 'steepest[plot]'" in done.stderr
