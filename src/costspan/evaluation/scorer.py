"""Cost as a scikit-learn scorer."""

from collections.abc import Callable

import numpy as np
from sklearn.base import BaseEstimator

# TunedThresholdClassifierCV takes only scorers of this class, which has no public name.
from sklearn.metrics._scorer import _Scorer

from costspan.arrays import Array, Features, Label, Values
from costspan.costs import CostArguments, CostForm, Costs, CostSpan, criterion_named
from costspan.docstrings import with_shared_parameters
from costspan.estimators.pipeline import fitted_steps
from costspan.estimators.terms import fitted_pos_label, fitted_span, given_costs, own_setting
from costspan.exceptions import InputError, listing
from costspan.metrics.profile import Confusion
from costspan.rows import Rows
from costspan.validation import check_labels, check_share, check_weights


class CostScorer(_Scorer):
    """Minus the cost per row. What it was not given, it takes from the model that it scores."""

    def __init__(
        self,
        costs: CostArguments,
        criterion: str,
        pos_label: Label | None,
        prevalence: float | None,
    ) -> None:
        self._has_costs, self._criterion = bool(costs), criterion
        point = self._point(CostSpan(**costs))
        terms = {"costs": point, "positive": pos_label, "prevalence": prevalence}
        super().__init__(cost_per_row, -1, terms)

    def _point(self, span: CostSpan) -> Costs:
        point = criterion_named(self._criterion).point(span)
        if point is None:
            raise InputError(
                f"criterion={self._criterion!r} cannot score one model alone: each would be "
                "compared with itself, and the worst could win. Choose 'expected' or 'worst'."
            )
        return point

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
            terms["costs"] = self._point(fitted_span(classifier, {}))
            terms["prevalence"] = terms["prevalence"] or own_setting([classifier], "prevalence")
        return _Scorer(cost_per_row, -1, terms)._score(
            method_caller, estimator, X, y_true, **kwargs
        )


@with_shared_parameters
def make_cost_scorer(
    *,
    fn_cost: CostForm | None = None,
    fp_cost: CostForm | None = None,
    tp_cost: float | None = None,
    tn_cost: float | None = None,
    criterion: str = "expected",
    pos_label: Label | None = None,
    prevalence: float | None = None,
) -> CostScorer:
    """A scorer for ``GridSearchCV`` and its kin: minus the cost per row.

    With no cost given, each model is scored at its own costs and prevalence, so give costs when the
    search varies them. With some given, the other errors cost 1 and correct decisions 0.

    Parameters
    ----------
    criterion : {"expected", "worst"}
        Score at the central costs, or at the high ones.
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
        check_share(prevalence, "prevalence")
    costs = given_costs(fn_cost, fp_cost, tp_cost, tn_cost)
    return CostScorer(costs, criterion, pos_label, prevalence)


def cost_per_row(
    y: Values,
    y_pred: Values,
    *,
    costs: Costs,
    positive: Label | None,
    prevalence: float | None,
    sample_weight: Values | None = None,
) -> float:
    """The scorer's metric. Unlike a profile, it accepts a fold that lacks one class."""
    actual, predicted = check_labels(y), check_labels(y_pred, "y_pred")
    labels = np.unique(np.concatenate([actual, predicted]))
    if len(labels) > 1:
        positive = Rows.of(None, labels, positive).pos_label
    elif positive is None:
        if labels[0] not in (-1, 0, 1) and costs.tp != costs.tn:
            raise InputError(f"This fold holds only {listing(labels.tolist())}. Set pos_label.")
        positive = 1
    if prevalence is None:
        weight = check_weights(sample_weight, len(actual))
    else:
        weight = Rows.of(None, actual, positive, sample_weight).at_prevalence(prevalence).weight
    return Confusion.of(actual == positive, predicted == positive, weight).total(costs) / len(
        actual
    )
