"""Two ways to run tasks: on threads that share memory, or wherever joblib is pointed.

How work is cut into tasks never depends on the number of workers, and BLAS runs on one thread
inside each, so results are the same for every ``n_jobs`` and every backend.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, partial
from itertools import repeat
from numbers import Integral
from typing import TypeVar

import joblib
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

from costspan.exceptions import Audience, InputError, addressing, current_audience

Item = TypeVar("Item")
Result = TypeVar("Result")

# In a worker thread: its ``pool``, and the event that will ``stop`` them.
_worker = threading.local()


def check_jobs(n_jobs: int | None, name: str = "n_jobs") -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(
            f"{name}={n_jobs!r} is not a number of jobs. Give a positive whole number, "
            "or -1 or None for all cores."
        )


def thread_count(n_jobs: int | None) -> int:
    """Return the threads that ``n_jobs`` stands for: all cores by default, one inside a task."""
    check_jobs(n_jobs)
    if hasattr(_worker, "stop"):
        return 1
    n_jobs = n_jobs or get_active_backend()[1]
    if n_jobs is None:
        # Process pools set this variable to each worker's share of the cores.
        share = os.environ.get("OMP_NUM_THREADS", "")
        return min(int(share), _cores()) if share.isdecimal() and int(share) else _cores()
    return n_jobs if n_jobs > 0 else max(_cores() + 1 + n_jobs, 1)


def checkpoint() -> None:
    """End this task if its caller was interrupted. Ctrl-C itself reaches only the main thread."""
    stop = getattr(_worker, "stop", None)
    if stop is not None and stop.is_set():
        raise CancelledError


def on_threads(
    task: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None
) -> list[Result]:
    """Map ``task`` over ``items`` in this process. A task that calls this starts no new pool."""
    items = list(items)
    if hasattr(_worker, "pool") and n_jobs != 1 and len(items) > 1:
        return _with_idle_threads(task, items)
    threads = thread_count(n_jobs)
    with serial_blas():
        if min(threads, len(items)) <= 1:
            return [task(item) for item in items]
        stop = threading.Event()
        pool: ThreadPoolExecutor = ThreadPoolExecutor(
            threads, initializer=lambda: _join_pool(pool, stop)
        )
        try:
            futures = [pool.submit(_with_callers_config(task), item) for item in items]
            pending = set(futures)
            while pending:  # An endless wait would not notice Ctrl-C on Windows.
                done, pending = wait(pending, 0.1, FIRST_EXCEPTION)
                for future in done:
                    future.result()
            return [future.result() for future in futures]
        finally:
            stop.set()
            pool.shutdown(wait=False, cancel_futures=True)


def _join_pool(pool: ThreadPoolExecutor, stop: threading.Event) -> None:
    _worker.pool, _worker.stop = pool, stop
    _, per_thread = _blas_libraries()
    _set_threads(per_thread)


def _with_idle_threads(task: Callable[[Item], Result], items: list[Item]) -> list[Result]:
    """Offer the items to this thread's pool, and do those that no other thread has begun.

    It waits only for items that are running, so nested tasks cannot block each other.
    """
    calls = [partial(_with_callers_config(task), item) for item in items]
    try:
        offers = [_worker.pool.submit(lambda k: calls[k](), k) for k in range(len(calls))]
        own = {k: calls[k]() for k, offer in enumerate(offers) if offer.cancel()}
        return [own[k] if k in own else offer.result() for k, offer in enumerate(offers)]
    finally:
        calls.clear()  # Cancelled offers stay in the pool's queue, and must not keep data alive.


def is_distributed() -> bool:
    """Tell whether the caller chose a joblib backend, such as Dask, that shares no memory."""
    backend, _ = get_active_backend(prefer="threads")
    return not hasattr(_worker, "stop") and not getattr(backend, "supports_sharedmem", False)


def on_workers(
    task: Callable[[Item], Result],
    items: Iterable[Item],
    n_jobs: int | None,
    advance: Callable[[], None] = lambda: None,
    take_turns: bool = False,
) -> list[Result]:
    """Map a coarse, picklable ``task`` over ``items``, calling ``advance`` as each one ends.

    With ``take_turns``, local tasks run one after another and may each use all the threads.
    """

    def counted(result: Result) -> Result:
        advance()
        return result

    if not is_distributed():
        return on_threads(lambda item: counted(task(item)), items, 1 if take_turns else n_jobs)
    # Dask's backend cannot stream results, so progress comes all at once.
    calls = (joblib.delayed(_as_worker)(_with_callers_config(task), item) for item in items)
    results = joblib.Parallel(n_jobs=-1 if n_jobs is None else n_jobs, batch_size=1)(calls)
    return [counted(result) for result in results]


def _with_callers_config(task: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """Wrap a task so that it takes along the configuration that is kept per thread."""
    return partial(_run_with, current_audience(), get_config(), task)


def _run_with(
    audience: Audience, config: dict[str, object], task: Callable[[Item], Result], item: Item
) -> Result:
    with addressing(audience), config_context(**config):
        return task(item)


def _as_worker(task: Callable[[Item], Result], item: Item) -> Result:
    """Run a remote task on one thread, so that it starts no tasks of its own."""
    _worker.stop = threading.Event()
    try:
        with serial_blas():
            return task(item)
    finally:
        del _worker.stop


class _BlasLimit:
    """Most BLAS libraries have one thread count per process, so the last user restores it."""

    lock = threading.Lock()
    users = 0
    counts: Sequence[int] = ()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread."""
    shared, per_thread = _blas_libraries()
    with _BlasLimit.lock:
        if _BlasLimit.users == 0:
            _BlasLimit.counts = _set_threads(shared)
        _BlasLimit.users += 1
    own_counts = _set_threads(per_thread)
    try:
        yield
    finally:
        _set_threads(per_thread, own_counts)
        with _BlasLimit.lock:
            _BlasLimit.users -= 1
            if _BlasLimit.users == 0:
                _set_threads(shared, _BlasLimit.counts)


def _set_threads(libraries: Sequence[LibController], counts: Sequence[int] = ()) -> list[int]:
    """Set the counts, by default to 1, and return the old ones.

    threadpoolctl's ``limit`` is too slow for this. It also lets only one thread at a time set
    OpenBLAS's count, and ignores the others, so that claim is dropped before and after.
    """
    if not libraries:
        return []
    before = [library.num_threads for library in libraries]
    OpenBLASController.clear_controlling_thread(force=True)
    for library, count in zip(libraries, counts or repeat(1), strict=False):
        library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()
    return before


def _unlock_after_fork() -> None:
    """Replace the lock, which another thread may have held at the moment of the fork."""
    _BlasLimit.lock = threading.Lock()


if hasattr(os, "register_at_fork"):  # Windows does not fork.
    os.register_at_fork(after_in_child=_unlock_after_fork)


@cache
def _blas_libraries() -> tuple[list[LibController], list[LibController]]:
    """Return the libraries with one thread count per process, and those with one per thread."""
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found.)

    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    per_thread = [
        library
        for library in libraries
        if library.internal_api == "mkl"
        or (library.internal_api == "openblas" and library.threading_layer == "openmp")
    ]
    return [library for library in libraries if library not in per_thread], per_thread


@cache
def _cores() -> int:
    return int(joblib.cpu_count())
