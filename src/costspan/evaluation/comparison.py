"""Methods side by side, on the same splits."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from costspan.arrays import Array, Features, Label, Values, is_sparse
from costspan.catalogue import METHODS
from costspan.costs import CostForm, Costs, CostSpan
from costspan.docstrings import with_shared_parameters
from costspan.estimators.inputs import labelled_rows
from costspan.estimators.methods import make_method
from costspan.estimators.terms import given_costs, own_pos_label, span_for
from costspan.evaluation.refitting import (
    decide_held_out,
    warn_if_weights_are_lost,
    with_column_types,
)
from costspan.exceptions import InputError
from costspan.io.encoder import TableEncoder
from costspan.io.frames import needs_encoding
from costspan.metrics.comparison import Comparison
from costspan.metrics.profile import Confusion
from costspan.rows import Rows
from costspan.rows.splits import Folds, Split, plan_splits
from costspan.runtime.parallel import on_workers
from costspan.runtime.progress import progress
from costspan.validation import check_count

Method: TypeAlias = str | BaseEstimator


@with_shared_parameters
def compare(
    methods: Mapping[str, Method] | Iterable[Method] | None,
    X: Features,
    y: Values,
    *,
    fn_cost: CostForm | None = None,
    fp_cost: CostForm | None = None,
    tp_cost: float | None = None,
    tn_cost: float | None = None,
    criterion: str = "expected",
    pos_label: Label | None = None,
    sample_weight: Values | None = None,
    groups: Values | None = None,
    time: Values | None = None,
    prevalence: float | None = None,
    n_splits: int = 10,
    cv: Folds = None,
    preprocessor: TransformerMixin | None = None,
    corrected: bool = True,
    n_jobs: int | None = None,
    random_state: int = 0,
    verbose: int = 0,
) -> Comparison:
    """Test methods on the same 2:1 hold-outs, beside a cost-blind SVM and the constant rules.

    Costs are counted at five points that cover the range of their ratio, and methods are ranked at
    the central costs. With no cost given, those of the given estimators are used. With some given,
    the other errors cost 1 and correct decisions 0.

    Parameters
    ----------
    methods : list or dict of names and estimators, or None for all of ours
        A name (``"auto"``, ``"cisvm"``, ``"cssvm"``, ``"codis"``, ``"path"``) is built for the
        costs given here. An estimator is used as it is.
    n_splits : int
        The number of hold-outs or, with ``time``, of later periods.
    cv : splitter, list of (train, test) indices or None
        Replaces the hold-outs.
    preprocessor : transformer or None
        Goes before the named methods and the cost-blind SVM. None is ``TableEncoder()`` for a frame
        with text or gaps, and otherwise standardisation.
    corrected : bool
        Whether the t-tests allow for splits that share rows.
    $shared_parameters

    Returns
    -------
    Comparison
        Has each method's ``costs``, the ``ranking``, ``p_value`` and ``significantly_best``.

    Examples
    --------
    >>> X, y = [[k] for k in (*range(15), *range(30, 45))], [0] * 15 + [1] * 15
    >>> compare(["cisvm"], X, y, fn_cost=(2, 4), n_splits=2).ranking[-2:]
    ['flag-all', 'flag-none']
    """
    named = _by_name(METHODS.keys() if methods is None else methods)
    given = [method for method in named.values() if not isinstance(method, str)]
    costs = given_costs(fn_cost, fp_cost, tp_cost, tn_cost)
    span = CostSpan(**costs) if costs else span_for(given, {})
    pos_label = own_pos_label(given, y) if pos_label is None else pos_label
    rows = labelled_rows(X, y, pos_label, sample_weight, groups, time)
    splits, scheme = _hold_outs(rows, cv, check_count(n_splits, "n_splits", 2), random_state)

    first, _ = with_column_types(
        _usual_preprocessor(X) if preprocessor is None else preprocessor, rows
    )
    shared = {"pos_label": rows.pos_label, "random_state": random_state, "n_jobs": n_jobs}
    estimators = {}
    for name, method in named.items():
        if isinstance(method, str):
            built = make_method(method, **span._arguments, **shared, criterion=criterion)
            estimators[name] = make_pipeline(first, built)
        else:
            estimators[name], _ = with_column_types(method, rows)
            warn_if_weights_are_lost(method, rows, prevalence)
    estimators.setdefault("svm", make_pipeline(first, make_method("cssvm", **shared)))

    tasks = [(estimator, split) for estimator in estimators.values() for split in splits]
    with progress("Comparing", len(tasks), verbose) as advance:
        results = iter(on_workers(partial(_flags, rows, prevalence), tasks, n_jobs, advance))
    flags = {name: [next(results) for _ in splits] for name in estimators}
    for name, flagged in (("flag-all", True), ("flag-none", False)):
        flags[name] = [np.full(len(split.test), flagged) for split in splits]

    tests = [rows.with_features(None).take(test).at_prevalence(prevalence) for _, test in splits]
    points = span._ratio_points()
    table = {name: _test_costs(tests, by_split, points) for name, by_split in flags.items()}
    overlap = float(np.mean([len(test) / len(train) for train, test in splits]))
    return Comparison(table, points, overlap if corrected else 0.0, scheme)


def _by_name(methods: Mapping[str, Method] | Iterable[Method]) -> dict[str, Method]:
    if isinstance(methods, Mapping):
        return dict(methods)
    return {method if isinstance(method, str) else repr(method): method for method in methods}


def _usual_preprocessor(X: Features) -> TransformerMixin:
    return TableEncoder() if needs_encoding(X) else StandardScaler(with_mean=not is_sparse(X))


def _flags(rows: Rows, prevalence: float | None, task: tuple[BaseEstimator, Split]) -> Array:
    return decide_held_out(rows, prevalence, *task)["prediction"] == rows.pos_label


def _test_costs(tests: list[Rows], flags: list[Array], points: list[Costs]) -> Array:
    """The cost per row, by split and point."""
    outcomes = [
        np.divide(Confusion.of(test.positive, flagged, test.weight), len(test))
        for test, flagged in zip(tests, flags, strict=True)
    ]
    return np.array(outcomes) @ np.transpose(points)


def _hold_outs(rows: Rows, cv: Folds, count: int, seed: int) -> tuple[list[Split], str]:
    everyone = rows.unweighted()
    if cv is not None:
        splits, kind = plan_splits(everyone, cv, seed), "given splits"
    elif rows.time is not None:
        splits, kind = plan_splits(everyone, count, seed), "later periods"
    else:
        splits = [split for k in range(count) for split in plan_splits(everyone, 3, seed + k)[:1]]
        kind = "hold-outs of one row in 3"
    splits = [s for s in splits if rows.has_both_classes(np.intersect1d(s.test, rows.weighted))]
    if len(splits) < 2:
        raise InputError(
            "Methods cannot be compared: fewer than two splits test both classes. "
            "Add rows of the rarer class."
        )
    grouped = "" if rows.groups is None else ", groups kept together"
    return splits, f"{len(splits)} {kind}{grouped}"
