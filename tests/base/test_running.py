"""How long calls run: threads, instruction sets, signals, forks, memory and progress."""

import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import verosim as vs
from conftest import BAD, GOOD, run_python

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and fork")
SORTER = vs.Classifier(GOOD, BAD)


def figures(threads):
    """A result of every kind of threaded call."""
    on = {"threads": threads}
    x, balls = vs.Gamma(2.5, rate=1).sample(300_001, seed=1, **on), GOOD.sample(200_003, seed=2, **on)
    twin = vs.Mixture(a=vs.Normal(), b=vs.LogNormal())
    small = vs.fit(vs.Weibull(), x[:200])
    fitted = vs.Classifier(small, vs.fit(vs.Normal(), x[:200] + 14))
    results = [
        *(vs.fit(law, x, **on) for law in (vs.Normal(), vs.Gamma(), vs.StudentT(), vs.Laplace())),
        vs.fit(twin, x[:3000], **on),
        vs.describe(x, **on),
        vs.simulate(SORTER, n=1_000_003, seed=3, **on),
        vs.simulate(fitted, rtol=0.02, seed=4, **on),
        vs.roc(SORTER, 300_000, seed=5, **on),
        vs.fit_many(vs.Weibull(), x[:50_000].reshape(-1, 50), **on),
        vs.toys(vs.NegativeBinomial(4, 2), 40, 700, seed=6, **on),
        small.goodness(200, seed=7, **on),
        small.profile("shape", **on),
    ]
    plain = [x[::997].tolist(), GOOD.loglik(balls, **on), SORTER.log_ratio(balls, **on)[::997].tolist()]
    return [repr(item) for item in [*plain, *(result.to_dict() for result in results)]]


def test_any_number_of_threads_gives_the_same_bits():
    assert figures(1) == figures(2) == figures(7)


def test_avx2_gives_the_same_bits():
    flags = Path("/proc/cpuinfo").read_text().split() if sys.platform == "linux" else []
    if not {"avx2", "fma"} <= set(flags):
        pytest.skip("needs a CPU with AVX2 and FMA")
    code = "import test_running; print(*test_running.figures(2), sep='\\n')"
    here = Path(__file__).parent
    path = f"import sys; sys.path[:0] = {[str(here), str(here.parent)]!r}\n"
    assert run_python(path + code, VEROSIM_SIMD="avx2").splitlines() == figures(2)


def test_several_python_threads_at_once():
    def work(seed):
        law = vs.Gamma(np.exp(vs.Param("a") * (seed % 5 + 1)))
        fit = vs.fit(law, vs.Gamma(3, rate=1).sample(40_000, seed=seed))
        return fit.params, fit.confint(), vs.simulate(SORTER, n=10**6, seed=seed).to_dict()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(18))) == list(map(work, range(18)))


def test_a_long_call_releases_the_gil():
    # Only this thread can end the call, and it cannot run while the call holds the GIL.
    started, stop = threading.Event(), threading.Event()

    def work():
        started.set()
        vs.simulate(SORTER, n=1e8, seed=1, threads=1, progress=False)
        stop.set()

    worker, turns = threading.Thread(target=work), 0
    worker.start()
    started.wait()
    while not stop.wait(0.001):
        turns += 1
    worker.join()
    assert turns > 20


ENDLESS = {
    "simulate": "vs.simulate(sorter, n=1e13)",
    "simulate on one thread": "vs.simulate(sorter, n=1e13, threads=1)",
    "rare rates": "vs.simulate([rare] * 2000, rtol=1e-4)",
    "roc": "vs.roc(sorter, 1e13)",
    "toys": "vs.toys(vs.StudentT(3, 0, 1), 1000, 1e7)",
    "large toys": "vs.toys(vs.StudentT(3, 0, 1).truncate(-2, 5), 3e6, 100)",
    "fit": "vs.fit(many, x, method='nelder-mead')",
    "a wide fit": "vs.fit(vs.Mixture({f'c{k}': vs.Normal() for k in range(100)}), x[:2000])",
    "fit_many": "vs.fit_many(many, x.reshape(4, -1))",
    "surface": "vs.surface(vs.Cauchy(), x, {'loc': np.arange(1e5)})",
    "goodness": "vs.fit(vs.Normal(), x).goodness(1e6)",
    "profile": "vs.fit(vs.Cauchy(), x).profile('loc', points=1e5)",
}
INTERRUPTED = """
import sys, numpy as np, verosim as vs
x = vs.Normal(0, 1).sample(2e6, seed=1)
sorter, rare = (vs.Classifier(vs.Normal(0, 1), vs.Normal(mu, 1)) for mu in (1, 12))
many = vs.Mixture({name: vs.StudentT() for name in "abcdef"})
for line in sys.stdin:
    try:
        print("started", flush=True)
        eval(line)
    except KeyboardInterrupt:
        print("stopped", vs.fit(vs.Poisson(), [1, 3]).params["rate"], flush=True)
"""


@posix
def test_ctrl_c_stops_a_call_within_half_a_second():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    # A shell's background job inherits an ignored SIGINT.
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    delays = {}
    with subprocess.Popen([sys.executable, "-c", listen + INTERRUPTED], **pipes) as child:
        watchdog = threading.Timer(30, child.kill)
        watchdog.start()
        try:
            for name, call in ENDLESS.items():
                print(call, file=child.stdin)
                assert child.stdout.readline() == "started\n", name
                time.sleep(0.25)
                child.send_signal(signal.SIGINT)
                sent = time.monotonic()
                assert child.stdout.readline() == "stopped 2.0\n", name
                delays[name] = time.monotonic() - sent
        finally:
            watchdog.cancel()
            child.kill()
    assert not {name: delay for name, delay in delays.items() if delay > 0.5}


@posix
def test_a_forked_child_works_after_threads_have_run():
    run_python("""
        import multiprocessing
        x = vs.Normal(0, 1).sample(10**6, seed=1).reshape(-1, 50)
        def work(_):
            return vs.fit_many(vs.Logistic(), x, threads=2).loglik.sum(), vs.Normal(0, 1).sample(1)[0]
        parent = work(0)
        with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
            sums, draws = zip(parent, *pool.map_async(work, range(3), 1).get(20), work(0))
        assert len(set(sums)) == 1 and len(set(draws)) == 5
    """)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_simulations_run_in_constant_memory():
    growth = run_python("""
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        fits = [vs.fit(vs.Normal(), np.arange(9.0) + shift) for shift in (0, 3)]
        def work(n):
            vs.simulate(vs.Classifier(*fits), n=n), vs.roc(vs.Classifier(*fits), n / 10)
            vs.toys(vs.Normal(0, 1), 1000, n // 10_000)
            return peak()
        print(-work(10**6) + work(2 * 10**8))
    """)
    assert int(growth) < 20_000


def test_progress_rises_to_the_total_and_changes_nothing():
    seen = []
    watched = vs.simulate(SORTER, n=1e8, seed=1, progress=lambda done, total: seen.append(done / total))
    assert seen == sorted(seen) and seen[-1] == 1
    assert watched.to_dict() == vs.simulate(SORTER, n=1e8, seed=1).to_dict()


def test_an_error_in_a_progress_callback_stops_the_call():
    with pytest.raises(ZeroDivisionError):
        vs.simulate(SORTER, n=1e11, progress=lambda done, total: 1 / 0)


def test_a_bar_shows_only_when_wanted(capsys):
    vs.simulate(SORTER, n=1e8)
    assert capsys.readouterr() == ("", "")
    vs.simulate(SORTER, n=1e8, progress=True)
    assert "%|" in capsys.readouterr().err


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2", 10**9, 10**30])
def test_a_bad_thread_count_is_refused(threads):
    with pytest.raises((ValueError, TypeError), match="threads"):
        vs.simulate(SORTER, n=10, threads=threads)


def test_errors_survive_the_trip_from_a_worker():
    with pytest.raises(vs.FitError) as caught:
        vs.fit(vs.Normal(), [1.0])
    assert pickle.loads(pickle.dumps(caught.value)).cause == "unbounded"


@pytest.mark.parametrize("progress", [None, True])
@pytest.mark.parametrize("stream", [None, SimpleNamespace(write=len, flush=tuple)], ids=["none", "bare"])
def test_a_long_call_asks_little_of_stderr(monkeypatch, stream, progress):
    monkeypatch.setattr(sys, "stderr", stream)
    # A call with an executor always reports its progress, however short it is.
    with ThreadPoolExecutor(1) as pool:
        assert vs.toys(vs.Weibull(2, 1), 30, 100, seed=1, executor=pool, progress=progress).ok.all()
