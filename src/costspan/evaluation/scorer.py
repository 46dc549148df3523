"""Cost as a scikit-learn scorer."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator

# TunedThresholdClassifierCV takes only scorers of this class, which has no public name.
from sklearn.metrics._scorer import _Scorer

from costspan.arrays import Array, Features, Label, Values
from costspan.costs import (
    Cell,
    CostArguments,
    Costs,
    CostTable,
    StatedCosts,
    TableForm,
    Unknowns,
    criterion_named,
)
from costspan.costs.arguments import given_costs, without_defaults
from costspan.docstrings import with_shared_parameters
from costspan.estimators.pipeline import encoder_of, fitted_steps
from costspan.estimators.terms import fitted_costs, fitted_pos_label, own_setting
from costspan.exceptions import InputError, listing
from costspan.io.cost_columns import read_cost_columns
from costspan.model_selection.held_out import Columns
from costspan.model_selection.prevalence import Prevalence, check_prevalence
from costspan.model_selection.rows import Rows
from costspan.validation import check_labels, check_weights

_CORRECT = {"tp_cost", "tn_cost"}


class CostScorer(_Scorer):
    """Minus the cost per row. What it was not given, it takes from the model that it scores."""

    def __init__(
        self,
        given: CostArguments,
        criterion: str,
        pos_label: Label | None,
        prevalence: Prevalence | None,
    ) -> None:
        if criterion_named(criterion).is_relative:
            raise InputError(
                f"criterion={criterion!r} cannot score one model alone: each would be "
                "compared with itself, and the worst could win. Choose 'expected' or 'worst'."
            )
        self._given, self._has_costs = given, bool(given.keys() - {"unknowns"})
        costs = StatedCosts(given if self._has_costs else {})
        terms = {"costs": costs, "criterion": criterion, "positive": pos_label}
        super().__init__(cost_per_row, -1, terms | {"prevalence": prevalence})

    def _score(
        self,
        method_caller: Callable[..., Array],
        estimator: BaseEstimator,
        X: Features,
        y_true: Values,
        **kwargs: object,
    ) -> float:
        classifier, terms = fitted_steps(estimator)[-1], dict(self._kwargs)
        if terms["positive"] is None and len(getattr(classifier, "classes_", ())) == 2:
            terms["positive"] = fitted_pos_label(classifier)
        if not self._has_costs:
            terms["costs"] = fitted_costs(classifier, self._given)
            terms["prevalence"] = terms["prevalence"] or own_setting([classifier], "prevalence")
        terms["classes"] = getattr(classifier, "classes_", None)
        terms["columns"] = read_cost_columns(terms["costs"], X, encoder_of(estimator))
        return _Scorer(cost_per_row, -1, terms)._score(
            method_caller, estimator, X, y_true, **kwargs
        )


@with_shared_parameters
def make_cost_scorer(
    *,
    fn_cost: Cell | None = None,
    fp_cost: Cell | None = None,
    tp_cost: Cell | None = None,
    tn_cost: Cell | None = None,
    cost_table: TableForm | None = None,
    unknowns: Unknowns | None = None,
    criterion: str = "expected",
    pos_label: Label | None = None,
    prevalence: Prevalence | None = None,
) -> CostScorer:
    """A scorer for ``GridSearchCV`` and its kin: minus the cost per row.

    With no cost given, each model is scored at its own costs and prevalence, so give costs when the
    search varies them. With some given, the other errors cost 1 and correct decisions 0.

    Parameters
    ----------
    criterion : {"expected", "worst"}
        Score at the central costs, or at the corner where the decisions cost most.
    pos_label : label or None
        The label to flag. None is the model's own, or else the later of the two.
    $shared_parameters

    Returns
    -------
    callable
        Takes a fitted model, X and y. To route weights to it, call its
        ``set_score_request(sample_weight=True)``.

    Examples
    --------
    >>> from costspan import CSSVM
    >>> model = CSSVM(fn_cost=(5, 15), kernel="linear", C=1).fit([[0], [4]], [0, 1])
    >>> make_cost_scorer()(model, [[0], [1]], [0, 1])
    -5.0
    """
    if prevalence is not None:
        check_prevalence(prevalence)
    given = given_costs(fn_cost, fp_cost, tp_cost, tn_cost, cost_table, unknowns)
    return CostScorer(given, criterion, pos_label, prevalence)


def cost_per_row(
    y: Values,
    y_pred: Values,
    *,
    costs: StatedCosts | Costs,
    positive: Label | None,
    prevalence: Prevalence | None,
    criterion: str = "expected",
    classes: Array | None = None,
    columns: Columns | None = None,
    sample_weight: Values | None = None,
) -> float:
    """The scorer's metric. Unlike a profile, it accepts a fold that lacks a class."""
    if isinstance(costs, Costs):  # As the scorers in joblib dumps of release 0.1.0 hold them.
        costs = StatedCosts(without_defaults(given_costs(*costs)))
    actual, predicted = check_labels(y), np.ravel(np.asarray(y_pred))
    known = np.unique(np.concatenate([actual, predicted if classes is None else classes]))
    if len(known) == 1:  # Only a threshold tuner gets here, and it says nothing of its classes.
        actual, predicted = _as_flags(actual, predicted, positive, costs)
        known, positive = np.array([False, True]), True
    rows = replace(
        Rows.from_arrays(None, known, positive, several=True),
        y=actual,
        weight=check_weights(sample_weight, len(actual)),
        numbers=np.arange(len(actual)),
        cost_columns=read_cost_columns(costs, None) if columns is None else columns,
    ).at_prevalence(prevalence)
    table = CostTable(costs, rows.classes, rows.pos_label, typical=rows.cost_columns)
    outcomes = table.outcomes(rows)
    own = outcomes.total(table.action_indices(predicted))
    return float(criterion_named(criterion)(table.uncertainty, outcomes).judge(own[None]).losses[0])


def _as_flags(
    actual: Array, predicted: Array, positive: Label | None, costs: StatedCosts
) -> tuple[Array, Array]:
    if positive is None and actual[0] not in (-1, 0, 1) and costs.arguments.keys() & _CORRECT:
        raise InputError(f"This fold holds only {listing(actual[:1].tolist())}. Set pos_label.")
    label = 1 if positive is None else positive
    return actual == label, predicted == label
