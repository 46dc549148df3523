"""The whole asymmetry path against single SVC fits; its exactness; and its growth with rows."""

import time

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from benchmarks.timing import isolated, options, timed
from costspan import svm_path
from studies import data
from studies.harness import table

KERNELS = ("linear", "rbf")


def whole_path(X, y, kernel, jobs, total=2.0):
    return svm_path(X, y, total=total, kernel=kernel, gamma=1 / X.shape[1], n_jobs=jobs)


def nine_fits(X, y, kernel):
    for a in np.linspace(0.1, 0.9, 9):
        SVC(kernel=kernel, C=2, gamma=1 / X.shape[1], class_weight={0: 1 - a, 1: a}).fit(X, y)


def kinks_and_time(X, y, jobs):
    whole_path(X[:200], y[:200], "linear", jobs)
    start = time.perf_counter()
    return len(whole_path(X, y, "linear", jobs).kinks), time.perf_counter() - start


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


def main() -> None:
    args = options(__doc__, ["diabetes", "credit-g", "spambase"])

    def problem(name):
        dataset = data.load(name, args.data, args.rows)
        order = dataset.subset(None, 0)
        return dataset.standardised()[order], dataset.rarer[order].astype(int)

    rows = []
    for name in args.sets:
        X, y = problem(name)
        for kernel in KERNELS:
            small = X[:200], y[:200], kernel
            own, path = timed(whole_path, (X, y, kernel, args.jobs), args.repeats, (*small, 1))
            single = timed(whole_path, (X, y, kernel, 1), args.repeats, (*small, 1))[0]
            one = timed(nine_fits, (X, y, kernel), args.repeats, small)[0] / 9
            rows.append(
                [name, kernel, len(path.kinks), own, one, f"{own / one:.1f}", f"{single / one:.1f}"]
            )
    print(
        table(
            "Total 2",
            ["set", "kernel", "kinks", "path, s", "one SVC, s", "path in fits", "on one core"],
            rows,
        )
    )

    cases = [
        (*problem(name), k) for name in (data.LIU_ZHOU if args.data else args.sets) for k in KERNELS
    ]
    gaps = [
        [total, f"{max(largest_gap(*case, total, args.jobs) for case in cases):.1e}"]
        for total in (0.2, 2, 20)
    ]
    print(table("Exactness", ["total", "largest relative gap"], gaps))

    X, y = problem("adult")
    sizes = [size for size in (1250, 2500, 5000, 10_000, 20_000) if size <= len(y)]
    found = [(size, *isolated(kinks_and_time, X[:size], y[:size], args.jobs)) for size in sizes]
    print(
        table(
            "adult, linear",
            ["rows", "kinks", "seconds", "peak MB"],
            [[n, *r, round(mb)] for n, mb, r in found],
        )
    )


if __name__ == "__main__":
    main()
