"""The members that are made of trees."""

from itertools import chain
from typing import Any, cast

import numpy as np
from scipy.sparse import csr_matrix

from costspan.arrays import Array, Matrix, Split, is_sparse
from costspan.estimators.blend import trees
from costspan.estimators.blend.study import Study
from costspan.estimators.blend.trees import Trees
from costspan.runtime.parallel import checkpoint, on_threads, thread_count

_PATIENCE = 40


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

    # Folds run side by side. A lone fold takes the threads instead, and must then build its
    # histograms by column, which is the way that gives one result for any number of threads.
    alone = len(study.splits) == 1
    options |= {"force_col_wise" if alone else "force_row_wise": True, "deterministic": True}
    options |= {"num_threads": thread_count(study.n_jobs) if alone else 1, "verbose": -1}
    options |= {"objective": "binary", "seed": study.seed, "min_data_in_bin": 1}

    def rows_of(rows: Array, reference: Any = None) -> Any:
        X = _for_lightgbm(study.standard[rows])
        return lightgbm.Dataset(X, study.y[rows], reference, study.weight[rows])

    def grow(split: Split) -> tuple[Any, Array]:
        train, history = rows_of(split[0]), cast(Any, {})
        watchers: list[Any] = [
            lightgbm.record_evaluation(history),
            lightgbm.early_stopping(_PATIENCE, verbose=False),
        ]
        booster = lightgbm.train(
            options, train, rounds, [rows_of(split[1], train)], keep_training_booster=True,
            callbacks=[lambda _: checkpoint(), *watchers],
        )  # fmt: skip
        losses = history["valid_0"]["binary_logloss"]
        return booster.free_dataset(), np.pad(losses, (0, rounds - len(losses)), "edge")

    folds, losses = zip(*on_threads(grow, study.splits, study.n_jobs), strict=True)
    best = int(np.argmin(np.mean(losses, axis=0).round(9))) + 1

    def flatten(booster: Any) -> list[trees.Tree]:
        return [
            trees.from_lightgbm(tree["tree_structure"])
            for tree in booster.dump_model(best)["tree_info"]
        ]

    parts = [flatten(booster) for booster in folds]
    tested = zip(parts, study.splits, strict=True)
    scores = [
        Trees.join(part, 1, votes=False).scores(study.standard[test], None)
        for part, (_, test) in tested
    ]
    final = study.final(parts, lambda rows: flatten(lightgbm.train(options, rows_of(rows), best)))
    return Trees.join(chain(*final), 1 / len(final), votes=False), study.pool(scores)


def _for_lightgbm(X: Matrix) -> Matrix:
    """LightGBM knows SciPy's sparse matrices, but not its sparse arrays."""
    return csr_matrix(X) if is_sparse(X) else X
