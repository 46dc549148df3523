"""Cost as a scikit-learn scorer."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

# TunedThresholdClassifierCV takes only scorers of this class, which has no public name.
from sklearn.metrics._scorer import _Scorer

from costspan.arrays import Array, Features, Label, Values
from costspan.catalogue import CriterionName
from costspan.costs import (
    Cell,
    CostArguments,
    CostTable,
    StatedCosts,
    TableForm,
    Unknowns,
    criterion_named,
)
from costspan.costs.arguments import given_costs, states_costs
from costspan.docstrings import with_shared_parameters
from costspan.estimators.fitted_model import FittedModel
from costspan.estimators.problem import resolve_problem
from costspan.exceptions import InputError
from costspan.io.cost_columns import read_cost_columns
from costspan.model_selection.held_out import Columns
from costspan.model_selection.rows import Prevalence, Rows, check_prevalence
from costspan.validation import check_labels, check_weights


class CostScorer(_Scorer):
    """Minus the cost per row. What it was not given, it takes from the model that it scores."""

    def __init__(
        self,
        given: CostArguments,
        criterion: CriterionName,
        pos_label: Label | None,
        prevalence: Prevalence | None,
    ) -> None:
        if criterion_named(criterion).is_relative:
            raise InputError(
                f"criterion={criterion!r} cannot score one model alone: each would be "
                "compared with itself, and the worst could win. Choose 'expected' or 'worst'."
            )
        if states_costs(given):  # Wrong costs are refused before any search begins.
            StatedCosts(given).check_unknowns_used()
        self._given = given
        keywords = {"criterion": criterion, "positive": pos_label, "prevalence": prevalence}
        super().__init__(self.cost_per_row, -1, keywords)

    def _score(
        self,
        method_caller: Callable[..., Array],
        estimator: BaseEstimator,
        X: Features,
        y_true: Values,
        **kwargs: object,
    ) -> float:
        predicted = method_caller(estimator, "predict", X, pos_label=None)
        return -self._cost(estimator, X, y_true, predicted, kwargs.get("sample_weight"))

    def cost_per_row(
        self, y: Values, y_pred: Values, sample_weight: Values | None = None, **_: object
    ) -> float:
        """Serve as the metric of ``TunedThresholdClassifierCV``, which never calls the scorer.

        scikit-learn passes the metric neither the model nor X, so they are taken from the frame
        of its own scorer, which is calling.
        """
        frame = inspect.currentframe()
        while frame and not (frame.f_code.co_name == "_score" and "estimator" in frame.f_locals):
            frame = frame.f_back
        if frame is not None:
            estimator, X = frame.f_locals["estimator"], frame.f_locals["X"]
            return self._cost(estimator, X, y, y_pred, sample_weight)
        if not states_costs(self._given) or self._kwargs["positive"] is None:
            raise InputError(
                "The scorer is not told which model it scores here, so it cannot use that model's "
                "costs or label. Give make_cost_scorer the costs and pos_label."
            )
        costs = StatedCosts(self._given)
        return cost_per_row(y, y_pred, costs=costs, sample_weight=sample_weight, **self._kwargs)

    def _cost(
        self, estimator: BaseEstimator, X: Features, y: Values, y_pred: Values, weight: Any
    ) -> float:
        problem = resolve_problem(
            [estimator],
            X,
            y,
            refit=False,
            costs=self._given,
            pos_label=self._kwargs["positive"],
            sample_weight=weight,
            prevalence=self._kwargs["prevalence"],
            same_for_all=True,
        )
        model = FittedModel.from_estimator(estimator)
        return cost_per_row(
            problem.y,
            y_pred,
            costs=problem.costs,
            positive=problem.pos_label,
            prevalence=problem.prevalence,
            criterion=self._kwargs["criterion"],
            classes=getattr(model.classifier, "classes_", None),
            columns=read_cost_columns(problem.costs.named_columns(), X, model.reader),
            sample_weight=problem.sample_weight,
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
    criterion: CriterionName = "expected",
    pos_label: Label | None = None,
    prevalence: Prevalence | None = None,
) -> CostScorer:
    """Make a scorer of minus the cost per row, for ``GridSearchCV`` and its kin.

    With no cost given, each model is scored at its own costs and prevalence, so give costs when the
    search varies them. With some given, the other errors cost 1 and correct decisions 0. A model
    that ``costspan fit --weight`` saved is scored with its weight column.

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
    costs: StatedCosts,
    positive: Label | None,
    prevalence: Prevalence | None,
    criterion: CriterionName = "expected",
    classes: Array | None = None,
    columns: Columns | None = None,
    sample_weight: Values | float | None = None,
) -> float:
    """Return the cost per row of predictions. The labels may lack a class."""
    actual, predicted = check_labels(y), np.ravel(np.asarray(y_pred))
    known = np.unique(np.concatenate([actual, predicted if classes is None else classes]))
    rows = replace(
        Rows.from_arrays(None, known, positive, several=True),
        y=actual,
        weight=check_weights(sample_weight, len(actual)),
        numbers=np.arange(len(actual)),
        cost_columns=read_cost_columns(costs.named_columns(), None) if columns is None else columns,
    ).at_prevalence(prevalence)
    table = CostTable(costs, rows.classes, rows.pos_label, typical=rows.cost_columns)
    outcomes = table.outcomes(rows)
    own = outcomes.total(table.action_indices(predicted))
    return float(criterion_named(criterion)(table.uncertainty, outcomes).judge(own[None]).losses[0])
