"""The members that are made of trees."""

from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from costspan.arrays import Array, Matrix, is_sparse
from costspan.estimators.blend import trees
from costspan.estimators.blend.study import Study
from costspan.estimators.blend.trees import Trees
from costspan.runtime.parallel import checkpoint, thread_count


def forest(study: Study, kind: Any, size: int, **options: Any) -> tuple[Trees, Array]:
    """A forest of bootstrapped trees, scored out of bag when rows are independent."""
    X = study.standard

    def grow(rows: Array, size: int = size) -> Any:
        checkpoint()
        draws, threads = min(len(rows), 20_000), thread_count(study.n_jobs)
        model = kind(
            size,
            bootstrap=True,
            max_samples=draws,
            random_state=study.seed,
            n_jobs=threads,
            **options,
        )
        weight = study.weight[rows] if np.ptp(study.weight) else None
        return model.fit(X[rows], study.y[rows], weight)

    def flatten(model: Any) -> Trees:
        parts = [trees.from_scikit_learn(tree.tree_) for tree in model.estimators_]
        return Trees.join(parts, 1 / len(parts), votes=True)

    whole = grow(np.arange(len(study.y)))
    if not study.independent:
        scores = [
            flatten(grow(train, size // 2)).scores(X[test], None) for train, test in study.splits
        ]
        return flatten(whole), study.pool(scores)
    votes, voters = np.zeros(len(study.y)), np.zeros(len(study.y))
    for tree, drawn in zip(whole.estimators_, whole.estimators_samples_, strict=True):
        unseen = np.bincount(drawn, minlength=len(votes)) == 0
        votes += unseen * tree.tree_.value[tree.apply(X, check_input=False), 0, -1]
        voters += unseen
    # A very heavy row can be in every bag, and then has only the base rate to go by.
    share = np.where(
        voters > 0, votes / np.maximum(voters, 1), np.average(study.y, weights=study.weight)
    )
    return flatten(whole), trees.vote_odds(share[study.tested])


def boosting(study: Study, rounds: int, **options: Any) -> tuple[Trees, Array]:
    """LightGBM, stopped where the folds' mean log loss is least."""
    import lightgbm

    X = study.standard
    options |= {
        "objective": "binary",
        "bagging_freq": 1,
        "bagging_fraction": 0.7,
        "seed": study.seed,
        "verbose": -1,
    }
    options |= {
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": thread_count(study.n_jobs),
    }
    options |= {"min_data_in_bin": 1, "feature_pre_filter": False}
    data = lightgbm.Dataset(
        _for_lightgbm(X), study.y, weight=study.weight, params=options, free_raw_data=False
    )
    callbacks: list[Any] = [lambda _: checkpoint(), lightgbm.early_stopping(40, verbose=False)]
    result: Any = lightgbm.cv(
        options, data, rounds, study.splits, callbacks=callbacks, return_cvbooster=True
    )
    best = int(np.argmin(result["valid binary_logloss-mean"])) + 1

    def flatten(boosters: list[Any]) -> Trees:
        dumps = [tree for b in boosters for tree in b.dump_model(best)["tree_info"]]
        parts = [trees.from_lightgbm(tree["tree_structure"]) for tree in dumps]
        return Trees.join(parts, 1 / len(boosters), votes=False)

    folds = result["cvbooster"].boosters
    threads = options["num_threads"]
    scores = [
        booster.predict(
            _for_lightgbm(X[test]), num_iteration=best, raw_score=True, num_threads=threads
        )
        for booster, (_, test) in zip(folds, study.splits, strict=True)
    ]
    return flatten(study.final(folds, lambda _: lightgbm.train(options, data, best))), study.pool(
        scores
    )


def _for_lightgbm(X: Matrix) -> Matrix:
    """LightGBM knows SciPy's sparse matrices, but not its sparse arrays."""
    return csr_matrix(X) if is_sparse(X) else X
