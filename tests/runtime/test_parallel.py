import _thread
import signal
import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor

import joblib
import lightgbm
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info, threadpool_limits

import costspan as cs
from costspan.runtime.parallel import checkpoint, on_threads
from tests.oracles import logistic_rows, orders

X, Y, _ = logistic_rows(150)


def test_an_interrupt_cancels_running_tasks(request):
    # A background job starts with the signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    started, cancelled = threading.Barrier(2, action=_thread.interrupt_main), threading.Semaphore(0)

    def endless(_):
        started.wait()
        try:
            for _ in range(10_000):
                checkpoint()
                time.sleep(0.001)
        except CancelledError:
            cancelled.release()

    with pytest.raises(KeyboardInterrupt):
        on_threads(endless, range(2), 2)
    assert cancelled.acquire(timeout=30) and cancelled.acquire(timeout=30)


def test_nested_tasks_share_the_threads_and_keep_their_order():
    both_at_once, threads = threading.Barrier(2, timeout=30), set()

    def inner(k):
        threads.add(threading.current_thread())
        both_at_once.wait()
        return k

    def outer(count):
        return on_threads(inner, range(count), 2)

    assert on_threads(outer, [6, 0], 2) == [[0, 1, 2, 3, 4, 5], []]
    assert len(threads) == 2


def test_an_error_in_a_nested_task_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        on_threads(lambda n: on_threads(lambda k: 1 / (n - k), range(3), 2), [5, 2, 7], 2)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def tasks_done(client):
    return client.cluster.scheduler.n_tasks


@pytest.mark.slow
@pytest.mark.parametrize(
    "work",
    [
        lambda: cs.CSSVM(fn_cost=5).fit(X, Y).cv_results_["mean_test_cost"],
        lambda: cs.CODIS(fn_cost=(2, 8), C=1, gamma=1).fit(X, Y).dual_coef_,
        lambda: cs.CostSpanClassifier().fit(X, Y).predict_proba(X),
        lambda: cs.estimate_cost(cs.CISVM(fn_cost=(2, 8)), X, Y).held_out.scores,
        lambda: cs.compare(["path"], X, Y, fn_cost=3, n_splits=2).costs["path"],
    ],
    ids=["search", "rounds", "default", "estimate", "compare"],
)
def test_dask_gives_the_local_result(client, work):
    before = tasks_done(client)
    with joblib.parallel_config(backend="dask"):
        remote = work()
    assert tasks_done(client) > before
    assert np.array_equal(remote, work())


@pytest.mark.slow
def test_the_scheduler_flag(client, cli):
    orders().write_csv("orders.csv")
    line = "fit orders.csv --target outcome --positive fraud --fn-cost 2:6 --method cisvm --json"
    before = tasks_done(client)
    assert cli(f"{line} --scheduler {client.scheduler.address}") == cli(line)
    assert tasks_done(client) > before


@pytest.mark.slow
def test_a_worker_killed_midway_changes_nothing(client):
    X, y, _ = logistic_rows(900)
    killed = []

    def kill_a_busy_worker():
        while not (
            busy := [w for w in list(client.cluster.scheduler.workers.values()) if w.processing]
        ):
            time.sleep(0.005)
        nanny = next(
            n for n in client.cluster.workers.values() if n.worker_address == busy[0].address
        )
        nanny.process.process._process.kill()
        killed.append(nanny)

    threading.Thread(target=kill_a_busy_worker, daemon=True).start()
    with joblib.parallel_config(backend="dask"):
        remote = cs.CODIS(fn_cost=(2, 8), n_rounds=3).fit(X, y)
    assert killed
    assert np.array_equal(
        remote.dual_coef_, cs.CODIS(fn_cost=(2, 8), n_rounds=3).fit(X, y).dual_coef_
    )


@pytest.mark.usefixtures("all_cores")
def test_one_job_holds_lightgbm_to_one_thread(monkeypatch, light_recipe):
    asked, construct = [], lightgbm.Dataset.construct

    def noting(dataset):
        asked.append(dataset.params.get("num_threads"))
        return construct(dataset)

    monkeypatch.setattr(lightgbm.Dataset, "construct", noting)
    cs.CostSpanClassifier(n_jobs=1).fit(X, Y)
    assert set(asked) == {1}


def blas_threads():
    return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}


def test_a_fit_on_a_second_thread_limits_blas_and_leaves_no_trace():
    during = []

    class Noting(LogisticRegression):
        def fit(self, X, y):
            during.append(blas_threads())
            return super().fit(X, y)

    model = cs.CostThresholdClassifier(Noting())
    with threadpool_limits(2, "blas"):
        for _ in range(2):
            with ThreadPoolExecutor(1) as pool:
                pool.submit(model.fit, X, Y).result()
            assert blas_threads() == {2}
            with threadpool_limits(1, "blas"):
                assert blas_threads() == {1}
    assert during and all(counts == {1} for counts in during)
