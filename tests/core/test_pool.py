"""The thread pool among forks, threads and signals, on work that is large enough to use it."""

import importlib.util
import os
import textwrap

import pytest

from tests.samples import run_python

SETUP = """
import os, signal, threading, time
import numpy as np
import steepest
from steepest.text import ReviewScorer
from tests.samples import reviews

steepest.set_config(n_threads=3)
texts, scores = reviews(6000)
def fit(_=None):
    return ReviewScorer(alpha=1.0).fit(texts, scores).predict(texts)
"""


def run(code):
    return run_python(SETUP + textwrap.dedent(code)).stdout.strip()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_a_forked_child_fits_after_its_parent():
    assert (
        run("""
        expected = fit()
        if os.fork() == 0:
            os._exit(int(not np.array_equal(fit(), expected)))
        print(os.wait()[1])
    """)
        == "0"
    )


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="no list of threads here")
def test_the_workers_leave_before_a_fork_and_return_after_it():
    # From 3.12 on, Python warns when a process forks with other threads.
    code = """
        threads = lambda: set(os.listdir("/proc/self/task"))
        others = threads()
        expected = fit()
        workers = threads() - others
        if os.fork() == 0:
            os._exit(0)
        os.wait()
        print(len(workers), len(workers & threads()), np.array_equal(fit(), expected))
    """
    assert run(code) == "2 0 True"


def test_eight_threads_at_once_get_the_bits_of_one():
    assert (
        run("""
        from concurrent.futures import ThreadPoolExecutor
        expected = fit()
        with ThreadPoolExecutor(8) as threads:
            print(all(np.array_equal(found, expected) for found in threads.map(fit, range(16))))
    """)
        == "True"
    )


def test_ctrl_c_ends_one_long_call_of_a_kernel():
    # Left alone, the call would outlast the time that run_python allows.
    assert (
        run("""
        vectorizer = steepest.text.HashingVectorizer(analyzer="char", ngram_range=(1, 255))
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        try:
            vectorizer.transform(["ab" * 10_000_000] * 2)
        except KeyboardInterrupt:
            fit()
            print("interrupted")
    """)
        == "interrupted"
    )


@pytest.mark.parametrize("method", ["value_iteration", "gauss_seidel"])
def test_ctrl_c_ends_a_long_solve(method):
    code = f"""
        from examples.decisions import slippery_moves
        rewards = np.random.default_rng(0).random(250_000)
        mdp = steepest.mdp.MDP(slippery_moves(500, 500), rewards, 1 - 1e-7)
        threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
        try:
            steepest.mdp.solve(mdp, "{method}")
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run(code) == "interrupted"


def test_ctrl_c_ends_long_unsupervised_fits():
    code = """
        import gymnasium  # now, as an import that is interrupted cannot be tried again
        from steepest import embedding, generative, latent, neural, reduction, rl
        from examples.decisions import machine
        endless = 10**6
        X = np.random.default_rng(0).integers(0, 3, (3000, 40))
        for model, data in [
            (embedding.Word2Vec(epochs=10**6), X.astype(str).tolist()),
            (reduction.TSNE(max_iter=10**9, n_iter_without_progress=10**9, min_grad_norm=0), X),
            (latent.CategoricalHMM(1000, n_iter=10**9), X.ravel()),
            (latent.LatentDirichletAllocation(max_iter=10**9), X),
            (latent.HierarchicalLDA(max_iter=10**9), X),
            (latent.IndianBuffet(max_iter=10**9), X),
            (latent.GaussianMixture(5, tol=0, max_iter=10**9), X),
            (latent.KMeans(500, n_init=endless), X),
            (latent.GradeOfMembership(n_init=endless), X),
            (generative.BernoulliRBM(n_gibbs_steps=10**9), X / 2),
            (generative.VAE(max_iter=endless), X),
            (generative.GAN(max_iter=endless), X),
            (neural.SelfSupervisedEncoder(max_iter=endless), X),
            (rl.DQN(gradient_steps=10**7), machine()),
            (rl.PPO([512, 512], n_epochs=1000), machine()),
        ]:
            try:
                threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
                model.fit(data)
                raise SystemExit(f"{model} ended by itself")
            except KeyboardInterrupt:
                print(len(vars(model)) == len(model.get_params()), end=" ")
    """
    assert run(code).split() == ["True"] * 15


def test_the_interpreter_exits_while_a_daemon_thread_is_in_a_kernel():
    assert (
        run("""
        threading.Thread(target=lambda: [fit() for _ in range(10**6)], daemon=True).start()
        time.sleep(0.3)
        print("leaving")
    """)
        == "leaving"
    )


def test_the_interpreter_exits_while_a_daemon_thread_is_in_a_users_layer():
    code = """
        from steepest.neural import Dense, Layer, Network
        class Slow(Layer):
            def forward(self, x):
                time.sleep(0.001)
                return x
            def backward(self, x, gradient):
                return gradient
        net = Network([Dense(2), Slow(), Dense(1)], max_iter=10**6)
        threading.Thread(target=net.fit, args=([[0.0], [1.0]], [0, 1]), daemon=True).start()
        time.sleep(0.3)
        print("leaving")
    """
    assert run(code) == "leaving"


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
@pytest.mark.parametrize("order", [1, -1])
def test_pytorch_before_or_after(order):
    parts = ["import torch; torch.ones(500, 500) @ torch.ones(500, 500)", SETUP + "fit()"][::order]
    assert run_python("\n".join([*parts, "print(len(fit()))"])).stdout == "6000\n"
