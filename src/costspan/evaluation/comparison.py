"""Methods side by side, on the same splits."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import StandardScaler

from costspan.arrays import Array, Features, Label, Values, is_sparse
from costspan.catalogue import METHODS
from costspan.costs import Cell, CostTable, StatedCosts, TableForm, Unknowns
from costspan.costs.arguments import given_costs
from costspan.docstrings import with_shared_parameters
from costspan.estimators.inputs import labelled_rows
from costspan.estimators.methods import make_method, method_class
from costspan.estimators.pipeline import make_decision_pipeline
from costspan.estimators.terms import costs_for, own_pos_label, set_limits
from costspan.evaluation.refitting import (
    can_be_priced,
    decide_held_out,
    find_duplicates,
    score_held_out,
    warn_if_weights_are_lost,
    with_column_types,
)
from costspan.exceptions import InputError
from costspan.io.cost_columns import match_costs
from costspan.metrics.comparison import Comparison
from costspan.metrics.profile import quarter_points
from costspan.model_selection.prevalence import Prevalence
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import Folds, Split, kept_together, plan_splits
from costspan.preprocessing.encoder import TableEncoder
from costspan.preprocessing.frames import needs_encoding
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
    fn_cost: Cell | None = None,
    fp_cost: Cell | None = None,
    tp_cost: Cell | None = None,
    tn_cost: Cell | None = None,
    cost_table: TableForm | None = None,
    unknowns: Unknowns | None = None,
    criterion: str = "expected",
    pos_label: Label | None = None,
    sample_weight: Values | None = None,
    groups: Values | None = None,
    time: Values | None = None,
    prevalence: Prevalence | None = None,
    n_splits: int = 10,
    cv: Folds = None,
    preprocessor: TransformerMixin | None = None,
    corrected: bool = True,
    n_jobs: int | None = None,
    random_state: int = 0,
    verbose: int = 0,
) -> Comparison:
    """Test methods on the same 2:1 hold-outs, beside a cost-blind SVM and the constant rules.

    Costs are counted at five points that cover the range of their ratio or, for formulas and
    tables, run from all low ends to all high ends. Methods are ranked at the central costs. With no
    cost given, those of the given estimators are used. With some given, the other errors cost 1 and
    correct decisions 0. The SVM takes part only with two classes and two actions.

    Parameters
    ----------
    methods : list or dict of names and estimators, or None for all that take the costs
        A name (``"auto"``, ``"cisvm"``, ``"cssvm"``, ``"codis"``, ``"path"``) is built for the
        costs given here. An estimator is used as it is.
    n_splits : int
        The number of hold-outs or, with ``time``, of later periods.
    cv : splitter, list of (train, test) indices or None
        Replaces the hold-outs.
    preprocessor : transformer or None
        Goes before the named methods and the cost-blind SVM. None is ``TableEncoder()`` for a frame
        with text or gaps or with a formula's columns, and otherwise standardisation.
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
    own = [method for method in named.values() if not isinstance(method, str)]
    given = given_costs(fn_cost, fp_cost, tp_cost, tn_cost, cost_table, unknowns)
    costs = StatedCosts(given) if given.keys() - {"unknowns"} else costs_for(own, given)
    pos_label = own_pos_label(own, y) if pos_label is None else pos_label
    rows = labelled_rows(X, y, pos_label, sample_weight, groups, time, several=True)
    count = check_count(n_splits, "n_splits", 2)
    first = _usual_preprocessor(X, costs) if preprocessor is None else preprocessor
    first, encoder = with_column_types(first, rows)
    rows, table = match_costs(find_duplicates(rows, encoder), costs, X, encoder)
    splits, scheme = _hold_outs(rows, prevalence, cv, count, random_state)

    shared = {"pos_label": rows.pos_label, "random_state": random_state, "n_jobs": n_jobs}
    estimators = {}
    for name, method in named.items():
        if not isinstance(method, str):
            estimators[name], _ = with_column_types(method, rows)
            set_limits(estimators[name], {}, len(rows))
            warn_if_weights_are_lost(method, rows, prevalence)
        elif (obstacle := method_class(method)._obstacle(table)) is None:
            built = make_method(method, **costs.arguments, **shared, criterion=criterion)
            estimators[name] = make_decision_pipeline(first, built)
        elif methods is not None:
            raise InputError(obstacle)
    if table.has_flag:
        estimators.setdefault("svm", make_decision_pipeline(first, make_method("cssvm", **shared)))

    tasks = [(estimator, split) for estimator in estimators.values() for split in splits]
    with progress("Comparing", len(tasks), verbose) as advance:
        decide = partial(_actions, rows, table, prevalence)
        results = iter(on_workers(decide, tasks, n_jobs, advance))
    actions = {name: [next(results) for _ in splits] for name in estimators}
    for action in reversed(table.preference):
        actions[table.rule_name(action)] = [np.full(len(split.test), action) for split in splits]

    points = quarter_points(table) if table.span is None else table.span._ratio_points()
    terms = table.uncertainty.terms(np.array([table.point_of(point) for point in points]))
    labelled = rows.with_features(None)
    tests = [table.outcomes(labelled.take(test).at_prevalence(prevalence)) for _, test in splits]
    found = {
        name: np.array(
            [terms @ test.total(taken) for test, taken in zip(tests, by_split, strict=True)]
        )
        for name, by_split in actions.items()
    }
    overlap = float(np.mean([len(test) / len(train) for train, test in splits]))
    return Comparison(found, points, overlap if corrected else 0.0, scheme)


def _by_name(methods: Mapping[str, Method] | Iterable[Method]) -> dict[str, Method]:
    if isinstance(methods, Mapping):
        return dict(methods)
    return {method if isinstance(method, str) else repr(method): method for method in methods}


def _usual_preprocessor(X: Features, costs: StatedCosts) -> TransformerMixin:
    if needs_encoding(X) or costs.columns:
        return TableEncoder()
    return StandardScaler(with_mean=not is_sparse(X))


def _actions(
    rows: Rows, table: CostTable, prevalence: Prevalence | None, task: tuple[BaseEstimator, Split]
) -> Array:
    estimator, split = task
    part = score_held_out(rows, prevalence, estimator, split).scored
    (decided,) = decide_held_out(rows, prevalence, [split], [part])
    return table.action_indices(decided["prediction"])


def _hold_outs(
    rows: Rows, prevalence: Prevalence | None, cv: Folds, count: int, seed: int
) -> tuple[list[Split], str]:
    everyone = rows.unweighted()
    if cv is not None:
        splits, kind = plan_splits(everyone, cv, seed), "given splits"
    elif rows.time is not None:
        splits, kind = plan_splits(everyone, count, seed), "later periods"
    else:
        splits = [split for k in range(count) for split in plan_splits(everyone, 3, seed + k)[:1]]
        kind = "hold-outs of one row in 3"
    splits = [s for s in splits if can_be_priced(rows, s.test, prevalence)]
    if len(splits) < 2:
        raise InputError(
            "Methods cannot be compared: fewer than two splits test both classes. "
            "Add rows of the rarer class."
        )
    return splits, f"{len(splits)} {kind}{kept_together(rows, cv)}"
