"""The full search of CSSVM(fn_cost=5) against GridSearchCV, on the same grid and folds."""

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC

from benchmarks.timing import CACHE, dual_objective, isolated, options, paper_grid, timed
from costspan import CSSVM, make_cost_scorer
from studies import data
from studies.harness import table

WEIGHTS = {0: 1, 1: 5}


def ours(X, y, folds, jobs):
    """Each contender returns the validation costs by C and gamma, and its refitted model."""
    model = CSSVM(fn_cost=5, cv=folds, n_jobs=jobs, cache_size=CACHE).fit(X, y)
    return model.cv_results_["mean_test_cost"].reshape(5, 5), model


def plain(X, y, folds, jobs, kind=SVC, **grid):
    estimator = kind(class_weight=WEIGHTS, cache_size=CACHE)
    search = GridSearchCV(
        estimator, grid or paper_grid(X), scoring=make_cost_scorer(fn_cost=5), cv=folds, n_jobs=jobs
    )
    search.set_params(refit=not grid).fit(X, y)
    return -search.cv_results_["mean_test_score"].reshape(5, -1), getattr(
        search, "best_estimator_", None
    )


def precomputed(X, y, folds, jobs):
    distances, grid = euclidean_distances(X, squared=True), paper_grid(X)
    columns = [
        plain(np.exp(-gamma * distances), y, folds, jobs, C=grid["C"], kernel=["precomputed"])[0]
        for gamma in grid["gamma"]
    ]
    costs = np.hstack(columns)
    c, k = np.unravel_index(costs.argmin(), costs.shape)
    model = SVC(kernel="precomputed", C=grid["C"][c], gamma=grid["gamma"][k], class_weight=WEIGHTS)
    return costs, model.fit(np.exp(-model.gamma * distances), y)


def intelex(X, y, folds, jobs):
    from sklearnex.svm import SVC

    return plain(X, y, folds, jobs, SVC)


def objective_gap(model, X, y):
    """Relative to a tight solution at the same settings."""
    C, gamma = (model.C_, model.gamma_) if isinstance(model, CSSVM) else (model.C, model.gamma)
    exact = CSSVM(fn_cost=5, C=C, gamma=gamma, tol=1e-7).fit(X, y)
    return 1 - dual_objective(model, X, gamma) / dual_objective(exact, X, gamma)


def main() -> None:
    args = options(__doc__, ["credit-g", "spambase"])
    contenders = {
        "costspan": ours,
        "SVC": plain,
        "SVC, precomputed": precomputed,
        "intelex": intelex,
    }
    for name in args.sets:
        dataset = data.load(name, args.data, args.rows)
        X, y = dataset.standardised(), dataset.rarer.astype(int)
        folds, few = StratifiedKFold(5, shuffle=True, random_state=0), dataset.subset(200, 0)
        problem, warm_up = (X, y, folds, args.jobs), (X[few], y[few], folds, args.jobs)
        results = {
            who: timed(run, problem, args.repeats, warm_up) for who, run in contenders.items()
        }
        own_time, (own_costs, _) = results["costspan"]
        rows = [
            [
                who,
                seconds,
                f"{seconds / own_time:.1f}",
                f"{objective_gap(model, X, y):.0e}",
                f"{costs.min():.4f}",
                f"{np.abs(costs - own_costs).max():.4f}",
            ]
            for who, (seconds, (costs, model)) in results.items()
        ]
        header = [
            "",
            "seconds",
            "times ours",
            "objective gap",
            "best cost",
            "largest cost difference",
        ]
        print(
            table(
                f"{name}: our process peaks at {isolated(ours, *problem)[0]:.0f} MB", header, rows
            )
        )


if __name__ == "__main__":
    main()
