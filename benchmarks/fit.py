"""One large fit at C = 1: RBF against scikit-learn-intelex, linear against LinearSVC."""

import warnings

import numpy as np
from sklearn.svm import LinearSVC

from benchmarks.timing import CACHE, dual_objective, isolated, options, timed
from costspan import CSSVM
from studies import data
from studies.harness import table


def ours(X, y, jobs, kernel="rbf"):
    return CSSVM(kernel=kernel, C=1, gamma=1 / X.shape[1], n_jobs=jobs, cache_size=CACHE).fit(X, y)


def intelex(X, y, jobs):
    from sklearnex.svm import SVC

    return SVC(C=1, gamma=1 / X.shape[1], cache_size=CACHE, n_jobs=jobs).fit(X, y)


def linear_svc(X, y, max_iter):
    with warnings.catch_warnings(action="ignore"):
        return LinearSVC(loss="hinge", tol=1e-3, max_iter=max_iter, random_state=0).fit(X, y)


def primal_objective(model, X, y):
    hinge = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0)
    return np.square(model.coef_).sum() / 2 + hinge.sum()


def main() -> None:
    args = options(__doc__, ["magic", "adult"])
    for name in args.sets:
        dataset = data.load(name, args.data, args.rows)
        X, y, few = dataset.standardised(), dataset.rarer.astype(int), dataset.subset(300, 0)
        rbf = {"costspan, RBF": (ours, args.jobs), "intelex": (intelex, args.jobs)}
        linear = {"costspan, linear": (ours, args.jobs, "linear")}
        linear |= {f"LinearSVC, {limit:,} passes": (linear_svc, limit) for limit in (1000, 3000)}
        rows = []
        for contenders in (rbf, linear):
            found = {
                who: timed(run, (X, y, *more), args.repeats, (X[few], y[few], *more))
                for who, (run, *more) in contenders.items()
            }
            objectives = np.array(
                [
                    -dual_objective(model, X, 1 / X.shape[1])
                    if contenders is rbf
                    else primal_objective(model, X, y)
                    for _, model in found.values()
                ]
            )
            gaps, times = (
                (objectives - objectives.min()) / abs(objectives.min()),
                [t for t, _ in found.values()],
            )
            rows += [
                [w, t, f"{t / times[0]:.1f}", f"{g:.0e}"]
                for w, t, g in zip(found, times, gaps, strict=True)
            ]
        peak, idle = (
            isolated(ours, X, y, args.jobs)[0],
            isolated(ours, X[few], y[few], args.jobs)[0],
        )
        title = (
            f"{name}: {X.nbytes / 2**20:.0f} MB of data; "
            f"our RBF fit adds {peak - idle:.0f} MB with a cache of {CACHE}"
        )
        print(table(title, ["", "seconds", "times ours", "objective above the best"], rows))


if __name__ == "__main__":
    main()
