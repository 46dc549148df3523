"""Methods side by side, on the same splits."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import StandardScaler

from costspan.arrays import Array, Features, Label, Values, is_sparse
from costspan.catalogue import METHODS, CriterionName
from costspan.costs import Cell, CostTable, TableForm, Unknowns
from costspan.costs.arguments import given_costs
from costspan.costs.span import ratio_points
from costspan.docstrings import with_shared_parameters
from costspan.estimators.calibrated import CalibratedClassifier
from costspan.estimators.pipeline import (
    make_decision_pipeline,
    make_method,
    method_class,
    why_costs_are_refused,
    with_column_types,
)
from costspan.estimators.problem import check_can_obey, limits_of, resolve_problem, set_limits
from costspan.evaluation.alternatives import NO_MODEL
from costspan.evaluation.cross_validation import (
    find_duplicates,
    fit_and_score,
    has_enough_classes,
    warn_if_weights_are_lost,
)
from costspan.evaluation.deciding import ScoredSplits
from costspan.evaluation.limits import AppliedLimits
from costspan.exceptions import InputError, without_notices
from costspan.io.cost_columns import match_costs
from costspan.io.history import PastActions
from costspan.metrics.comparison import Comparison
from costspan.metrics.profile import quarter_points
from costspan.metrics.realised_costs import RealisedCosts
from costspan.model_selection.rows import Prevalence, Rows
from costspan.model_selection.splits import Folds, Split, kept_together, plan_splits
from costspan.policy.fitting import check_before_training
from costspan.policy.limits.base import Limit
from costspan.policy.params import CapacityForm, LimitParams, given_limits
from costspan.policy.periods import plan_periods
from costspan.preprocessing.encoder import TableEncoder, reader_for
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
    criterion: CriterionName = "expected",
    pos_label: Label | None = None,
    sample_weight: Values | None = None,
    groups: Values | None = None,
    time: Values | None = None,
    observed_under: Label | None = None,
    taken: Values | None = None,
    chance: Values | float | None = None,
    recommended: Values | None = None,
    prevalence: Prevalence | None = None,
    capacity: CapacityForm | None = None,
    volume: int | None = None,
    min_recall: float | None = None,
    max_false_alarm_rate: float | None = None,
    confidence: float | None = None,
    limits: Sequence[Limit] | None = None,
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
    cost given, the costs and the prevalence of the given estimators are used. With some given, the
    other errors cost 1 and correct decisions 0.

    Limits that are given here bind every method. The SVM takes part only with two classes, two
    actions and no such limit. A constant rule gives a limited action to rows at random, and is left
    out if it cannot keep a promise. With costs by row, a promise or ``limits``, ``no_model`` takes
    part too: it decides for the same costs and limits, knowing only the class shares.

    Parameters
    ----------
    methods : list or dict of names and estimators, or None for all that take the costs and limits
        A name (``"auto"``, ``"cisvm"``, ``"cssvm"``, ``"codis"``, ``"path"``) is built for the
        costs given here. An estimator is used as it is.
    n_splits : int
        The number of hold-outs or, with ``time``, of later periods.
    cv : splitter, list of (train, test) indices or None
        Replaces the hold-outs.
    preprocessor : transformer or None
        Goes before the named methods and the cost-blind SVM. None is ``TableEncoder()`` for a frame
        with text or missing values or with a formula's columns, and otherwise standardisation.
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
    limited = given_limits(capacity, volume, min_recall, max_false_alarm_rate, confidence, limits)
    given = [method for method in named.values() if not isinstance(method, str)]
    problem = resolve_problem(
        given,
        X,
        y,
        refit=True,
        costs=given_costs(fn_cost, fp_cost, tp_cost, tn_cost, cost_table, unknowns),
        limits=limited,
        pos_label=pos_label,
        sample_weight=sample_weight,
        prevalence=prevalence,
        observed_under=observed_under,
        past=PastActions(taken, chance, recommended),
        same_for_all=True,
    )
    costs, prevalence, for_all = problem.costs, problem.prevalence, LimitParams(**limited)
    rows, count = problem.rows(groups, time), check_count(n_splits, "n_splits", 2)
    chosen = (
        _usual_preprocessor(rows.X, bool(costs.columns or for_all.formulas))
        if preprocessor is None
        else preprocessor
    )
    first, encoder = with_column_types(chosen, rows)
    reader = encoder and reader_for(encoder)
    formulas = [own for method in given for own in limits_of(method, limited).formulas]
    rows = find_duplicates(rows, encoder)
    rows, table = match_costs(rows, costs, rows.X, reader, [*for_all.formulas, *formulas])
    check_before_training(rows, table, for_all)
    splits, scheme = _hold_outs(rows, prevalence, cv, count, random_state)

    shared = {"pos_label": rows.pos_label, "random_state": random_state, "n_jobs": n_jobs}
    estimators = {}
    for name, method in named.items():
        if not isinstance(method, str):
            estimators[name], _ = with_column_types(method, rows)
            set_limits(estimators[name], limited, len(rows))
            warn_if_weights_are_lost(method, rows, prevalence)
        elif methods is not None or _takes_part(method, table, for_all):
            if reason := why_costs_are_refused(method_class(method), table):
                raise InputError(reason)
            built = make_method(method, **costs.arguments, **shared, criterion=criterion)
            built.set_params(observed_under=problem.observed_under)
            check_can_obey(built, for_all)
            set_limits(built, limited, len(rows))
            if method == "auto":  # It keeps the free text that the others leave out.
                with without_notices():
                    estimators[name], _ = with_column_types(
                        make_decision_pipeline(chosen, built), rows
                    )
            else:
                estimators[name] = make_decision_pipeline(first, built)
    if _takes_part("cssvm", table, for_all):
        estimators.setdefault("svm", make_decision_pipeline(first, make_method("cssvm", **shared)))

    tasks = [(estimator, split) for estimator in estimators.values() for split in splits]
    with progress("Comparing", len(tasks), verbose) as advance:
        decide = partial(_actions, rows, table, prevalence)
        actions = iter(on_workers(decide, tasks, n_jobs, advance))
    labelled = rows.with_features(None)
    tests = [labelled.take(np.sort(test)) for _, test in splits]
    outcomes = [table.outcomes(test.at_prevalence(prevalence)) for test in tests]
    rules = {name: [outcome.total(next(actions)) for outcome in outcomes] for name in estimators}
    plain = list(map(partial(_rules_without_model, table, labelled, prevalence, for_all), splits))
    for name in plain[0]:
        if all(name in found for found in plain):
            rules[name] = [found[name] for found in plain]

    points = quarter_points(table) if table.span is None else ratio_points(table.span)
    terms = table.uncertainty.terms(np.array([table.point_of(point) for point in points]))
    found = {name: np.array(by_split) @ terms.T for name, by_split in rules.items()}
    overlap = float(np.mean([len(test) / len(train) for train, test in splits]))
    return Comparison(found, points, overlap if corrected else 0.0, scheme)


def _takes_part(method: str, table: CostTable, limits: LimitParams) -> bool:
    """Tell whether the named method can take the costs and obey the limits."""
    kind = method_class(method)
    can_obey = issubclass(kind, CalibratedClassifier) or not limits.bind_decisions
    return can_obey and why_costs_are_refused(kind, table) is None


def _rules_without_model(
    table: CostTable, rows: Rows, prevalence: Prevalence | None, limits: LimitParams, split: Split
) -> dict[str, Array]:
    """Return the coefficients, on a split's test rows, of each rule that needs no features."""
    test = rows.take(split.test)
    size, volume = test.sizes_for_limits(prevalence), limits.volume or len(rows)
    periods = plan_periods(limits.listed, rows, split.test, size, volume)
    applied = AppliedLimits(limits, table, test, size, periods)
    in_use = test.at_prevalence(prevalence)
    # Only the outcomes are needed, so any actions will do.
    realised = RealisedCosts(
        table, in_use, test.codes * 0, allocator=applied.allocator, allowed=applied.allowed
    )
    constants = realised.outcomes.constant_rules
    rules = {realised.rule_name(action): constants[action] for action in reversed(table.preference)}
    if table.varies_by_row or limits.promising or limits.limits:  # Otherwise it is a constant rule.
        train = rows.take(split.train).at_prevalence(prevalence)
        proba = np.tile(train.weight @ train.indicators / train.weight.sum(), (len(test), 1))
        rules[NO_MODEL] = applied.decide_without_model(proba, table.uncertainty.central_terms)
    return {
        name: realised.outcomes.total_of_shares(shares)
        for name, shares in rules.items()
        if applied.keeps(shares)
    }


def _by_name(methods: Mapping[str, Method] | Iterable[Method]) -> dict[str, Method]:
    if isinstance(methods, Mapping):
        return dict(methods)
    return {method if isinstance(method, str) else repr(method): method for method in methods}


def _usual_preprocessor(X: Features, names_columns: bool) -> TransformerMixin:
    if needs_encoding(X) or names_columns:
        return TableEncoder()
    return StandardScaler(with_mean=not is_sparse(X))


def _actions(
    rows: Rows, table: CostTable, prevalence: Prevalence | None, task: tuple[BaseEstimator, Split]
) -> Array:
    """Fit one estimator on one split, and return the indices of its actions on the test rows."""
    estimator, split = task
    scored, _ = fit_and_score(rows, prevalence, estimator, split)
    return ScoredSplits([scored], [split.test], rows.with_features(None), prevalence).actions(table)


def _hold_outs(
    rows: Rows, prevalence: Prevalence | None, cv: Folds, count: int, seed: int
) -> tuple[list[Split], str]:
    """Return the splits that test enough classes, and their description."""
    everyone = rows.unweighted()
    if cv is not None:
        splits, kind = plan_splits(everyone, cv, seed), "given splits"
    elif rows.time is not None:
        splits, kind = plan_splits(everyone, count, seed), "later periods"
    else:
        splits = [split for k in range(count) for split in plan_splits(everyone, 3, seed + k)[:1]]
        kind = "hold-outs of one row in 3"
    splits = [s for s in splits if has_enough_classes(rows, s.test, prevalence)]
    if len(splits) < 2:
        raise InputError(
            "Methods cannot be compared: fewer than two splits test both classes. "
            "Add rows of the rarer class."
        )
    return splits, f"{len(splits)} {kind}{kept_together(rows, cv)}"
