"""Work sent to other processes gives the bits of one thread."""

import multiprocessing
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
import verosim as vs
from conftest import BAD, GOOD
from distributed import Client, LocalCluster

SORTER = vs.Classifier(GOOD, BAD)


def figures(**where):
    rows = vs.Weibull(2, 1).sample(30_000, seed=1).reshape(-1, 30)
    null, fit = vs.fit(vs.Exponential(), rows[0]), vs.fit(vs.Weibull(), rows[0])
    rare = vs.Classifier(fit, vs.Normal(9, 1))
    results = [
        vs.simulate(SORTER, n=3e6, seed=1, **where),
        *vs.simulate([SORTER, rare], rtol=0.05, seed=1, **where),
        vs.roc(SORTER, 1e5, seed=1, **where),
        rare.tuned(beta=1e-6, seed=1, **where),
        vs.fit_many(vs.Weibull(), rows, **where),
        vs.toys(vs.Gamma(2, rate=1), 20, 1001, seed=1, **where),
        fit.bootstrap(1, seed=1, **where),
        fit.goodness(300, seed=1, **where),
        vs.lr_test(null, fit, toys=300, seed=1, **where),
    ]
    return [repr(result.to_dict()) for result in results]


def test_a_process_pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert figures(executor=pool) == figures(threads=1)


def test_tasks_send_back_no_draws():
    class Weighing(ThreadPoolExecutor):
        def submit(self, *task):
            futures.append(super().submit(*task))
            return futures[-1]

    futures = []
    with Weighing(2) as pool:
        vs.simulate(SORTER, n=3e7, seed=1, executor=pool)
    assert len(futures) > 1 and sum(len(future.result()) for future in futures) < 100_000


def test_a_batch_sends_each_row_once(rng):
    class Weighing(ThreadPoolExecutor):
        def submit(self, *task):
            sizes.append(len(pickle.dumps(task)))
            return super().submit(*task)

    sizes, (life, weights) = [], rng.uniform(1, 2, (2, 60_000))
    lives, options = (
        vs.Censored.right(life, life > 1.8),
        {"by": rng.integers(501, size=60_000), "weights": weights},
    )
    with Weighing(2) as pool:
        sent = vs.fit_many(vs.Weibull(), lives, executor=pool, **options)
    assert sent.ok.all() and sent.to_dict() == vs.fit_many(vs.Weibull(), lives, **options).to_dict()
    assert len(sizes) > 4 and sum(sizes) < 1.1 * 3 * life.nbytes


def test_a_pool_that_is_shut_down_ends_the_call():
    pool, release, reports = ThreadPoolExecutor(1), threading.Event(), []
    pool.submit(release.wait)

    def shut_down(done, total):
        reports.append(done)
        assert len(reports) < 20, "the call still waits"
        pool.shutdown(wait=False, cancel_futures=True)

    try:
        with pytest.raises(RuntimeError, match=r"shut ?down"):
            vs.simulate(SORTER, n=1e6, executor=pool, progress=shut_down)
    finally:
        release.set()


def test_an_executor_that_fails_or_is_none_says_so():
    with ThreadPoolExecutor(1) as pool:
        pass
    with pytest.raises(RuntimeError, match="shutdown"):
        vs.simulate(SORTER, n=1e6, executor=pool)
    with pytest.raises(TypeError, match="executor"):
        vs.simulate(SORTER, n=1e6, executor=4)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    quiet = {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(**options, **quiet) as cluster, Client(cluster) as client:
        yield client


def test_a_dask_cluster(client):
    assert figures(executor=client.get_executor()) == figures(threads=1)


def test_equal_calls_share_no_dask_task(client, monkeypatch):
    submit, futures = client.submit, []
    monkeypatch.setattr(client, "submit", lambda *task: futures.append(submit(*task)) or futures[-1])
    for _ in range(2):
        vs.toys(vs.Weibull(2, 1), 20, 500, seed=1, executor=client.get_executor())
    assert len({future.key for future in futures}) == len(futures) > 2


def test_a_dask_client_that_is_closed_ends_the_call(client):
    other, reports = Client(client.cluster, set_as_default=False), []

    def close(done, total):
        reports.append(done)
        assert reports.count(done) < 50, "the call still waits"
        other.close()

    with pytest.raises(RuntimeError, match="shut down"):
        vs.toys(vs.Weibull(2, 1), 1000, 2_000_000, seed=1, executor=other, progress=close)


def test_a_dask_cluster_that_loses_a_worker(client):
    nanny, lost = next(iter(client.cluster.workers.values())), []

    def lose_one(done, total):
        if not lost and 0 < done < total / 2:
            lost.append(nanny.pid)
            client.sync(nanny.process.process.kill)

    study = vs.toys(vs.Weibull(2, 1), 100, 100_000, seed=1, executor=client, progress=lose_one)
    assert lost
    np.testing.assert_array_equal(study.loglik, vs.toys(vs.Weibull(2, 1), 100, 100_000, seed=1).loglik)
