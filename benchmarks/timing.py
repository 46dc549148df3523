"""How every benchmark measures: warmed up, by medians, and with memory in a process of its own."""

import argparse
import multiprocessing
import re
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

CACHE = 1024  # Megabytes, for every contender.


def parser(description: str, sets: Sequence[str]) -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(description=description)
    common.add_argument("--data", type=Path, help="folder of CSV files; generated data if left out")
    common.add_argument("--sets", nargs="+", default=sets)
    common.add_argument("--rows", type=int, default=2000, help="of generated data")
    common.add_argument("--repeats", type=int, default=3)
    common.add_argument("--jobs", type=int, default=2)
    return common


def options(description: str, sets: Sequence[str]) -> argparse.Namespace:
    return parser(description, sets).parse_args()


def timed(run: Callable, arguments: tuple, repeats: int, warm_up: tuple | None = None) -> tuple:
    """The median seconds of ``run(*arguments)`` and its result, after one untimed call."""
    run(*(warm_up or arguments))
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = run(*arguments)
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def in_turns(runs: Sequence[Callable[[], object]], repeats: int, burst: int = 1) -> list[float]:
    """The median seconds of each run. They alternate, so a machine that slows does so for all.

    A turn is ``burst`` calls, which lets a very short run find its code in the processor's cache.
    """
    rounds = [[_mean_seconds(run, burst) for run in runs] for _ in range(1 + repeats)]
    return np.median(rounds[1:], axis=0).tolist()


def _mean_seconds(run: Callable[[], object], calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls


def isolated(run: Callable, *arguments: object) -> tuple[float, object]:
    """The peak megabytes of a fresh process that calls ``run``, and the result. Linux only."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, run, arguments).result()


def _with_peak(run: Callable, arguments: tuple) -> tuple[float, object]:
    result = run(*arguments)
    return peak_megabytes(), result


def peak_megabytes() -> float:
    """The most that this process has held. Unlike getrusage's figure, it is not inherited."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def paper_grid(X: np.ndarray) -> dict:
    distance = 2 * X.var(axis=0).sum()
    return {
        "C": [0.01, 0.1, 1, 10, 100],
        "gamma": [1 / (w * distance) for w in (10, 2, 1, 0.5, 0.1)],
    }


def dual_objective(model: object, X: np.ndarray, gamma: float) -> float:
    """For any library's RBF model. Larger is better."""
    coef, vectors = np.ravel(model.dual_coef_), X[model.support_]
    parts = np.array_split(vectors, len(vectors) // 1000 + 1)
    products = np.concatenate([rbf_kernel(part, vectors, gamma=gamma) @ coef for part in parts])
    return np.abs(coef).sum() - coef @ products / 2
