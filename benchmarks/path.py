"""The whole asymmetry path against single SVC fits; its exactness; and its growth with rows."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from benchmarks.timing import isolated, parser, timed
from costspan import svm_path
from studies import data
from studies.harness import table

KERNELS = ("linear", "rbf")
SIZES = (1250, 2500, 5000, 10_000, 20_000)


def problem(name, args):
    dataset = data.load(name, args.data, args.rows)
    order = dataset.subset(None, 0)
    return dataset.standardised()[order], dataset.rarer[order].astype(int)


def whole_path(X, y, kernel, jobs, total=2.0):
    return svm_path(X, y, total=total, kernel=kernel, gamma=1 / X.shape[1], n_jobs=jobs)


def nine_fits(X, y, kernel):
    for a in np.linspace(0.1, 0.9, 9):
        SVC(kernel=kernel, C=2, gamma=1 / X.shape[1], class_weight={0: 1 - a, 1: a}).fit(X, y)


def kinks_and_time(X, y, jobs, checkout: Path | None = None):
    """For a process of its own, since it may swap the package for that of another checkout."""
    if checkout:
        sys.path.insert(0, str(checkout / "src"))
        for module in [name for name in sys.modules if name.partition(".")[0] == "costspan"]:
            del sys.modules[module]
    from costspan import svm_path

    for rows in (200, 2100):  # Some loops are compiled only for one of these sizes.
        svm_path(X[:rows], y[:rows], n_jobs=jobs)
    start = time.perf_counter()
    return len(svm_path(X, y, n_jobs=jobs).kinks), time.perf_counter() - start


def largest_gap(X, y, kernel, total, jobs):
    """The relative duality gap or infeasibility, at the ends, at kinks and between them."""
    path, rng = whole_path(X, y, kernel, jobs, total), np.random.default_rng(0)
    K, signs = X @ X.T if kernel == "linear" else rbf_kernel(X, gamma=1 / X.shape[1]), 2.0 * y - 1
    kinks = path.kinks[(path.kinks >= 0.001) & (path.kinks <= 0.999)]
    asymmetries = np.r_[0.001, 0.999, rng.choice(kinks, 100), rng.uniform(0.001, 0.999, 100)]
    coef = np.array([path.dual_coef(a) for a in asymmetries])
    products, bounds = coef @ K, total * np.where(y, asymmetries[:, None], 1 - asymmetries[:, None])
    margins = signs * (products + np.c_[[path.intercept(a) for a in asymmetries]])
    half_norm, alpha = (coef * products).sum(axis=1) / 2, coef * signs
    primal = half_norm + (bounds * np.maximum(1 - margins, 0)).sum(axis=1)
    outside = np.abs(alpha - alpha.clip(0, bounds)).sum(axis=1) + np.abs(coef.sum(axis=1))
    return ((np.abs(primal - alpha.sum(axis=1) + half_norm) + outside) / primal).max()


def against_fits(args: argparse.Namespace) -> str:
    rows = []
    for name in args.sets:
        X, y = problem(name, args)
        for kernel in KERNELS:
            own, path = timed(whole_path, (X, y, kernel, args.jobs), args.repeats)
            single, _ = timed(whole_path, (X, y, kernel, 1), args.repeats)
            nine, _ = timed(nine_fits, (X, y, kernel), args.repeats)
            ratios = (f"{9 * seconds / nine:.1f}" for seconds in (own, single))
            rows.append([name, kernel, len(path.kinks), own, nine / 9, *ratios])
    header = ["set", "kernel", "kinks", "path, s", "one SVC, s", "path in fits", "on one core"]
    return table("Total 2", header, rows)


def exactness(args: argparse.Namespace) -> str:
    sets = [problem(name, args) for name in (data.LIU_ZHOU if args.data else args.sets)]
    rows = [
        [kernel, total, f"{max(largest_gap(*own, kernel, total, args.jobs) for own in sets):.1e}"]
        for total in (0.2, 2, 20)
        for kernel in KERNELS
    ]
    return table("Exactness", ["kernel", "total", "largest relative gap"], rows)


def growth(args: argparse.Namespace) -> str:
    X, y = problem("adult", args)
    sizes = [size for size in SIZES if size < len(y)]
    runs = [(size, None) for size in (*sizes, len(y))]
    if args.against:
        runs.append((sizes[-1], args.against))
    rows = []
    for size, checkout in runs:
        peak, (kinks, seconds) = isolated(kinks_and_time, X[:size], y[:size], args.jobs, checkout)
        rows.append([checkout or "this one", size, kinks, seconds, round(peak)])
    return table("adult, linear", ["checkout", "rows", "kinks", "seconds", "peak MB"], rows)


def main() -> None:
    options = parser(__doc__, ["diabetes", "credit-g", "spambase"])
    options.add_argument("--against", type=Path, help="another checkout, to time on adult")
    args = options.parse_args()
    for part in (against_fits, exactness, growth):
        print(part(args), flush=True)


if __name__ == "__main__":
    main()
