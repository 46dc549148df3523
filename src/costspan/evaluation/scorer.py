"""Cost as a scikit-learn scorer."""

from typing import Any

import numpy as np
from sklearn.metrics import make_scorer

from costspan.costs import CostSpan
from costspan.evaluation.profile import Confusion
from costspan.exceptions import InputError, listing
from costspan.validation import (
    check_choice,
    check_labels,
    check_share,
    check_target,
    check_weights,
)


def make_cost_scorer(
    *,
    fn_cost: Any = 1.0,
    fp_cost: Any = 1.0,
    tp_cost: float = 0.0,
    tn_cost: float = 0.0,
    criterion: str = "expected",
    pos_label: Any = None,
    prevalence: float | None = None,
) -> Any:
    """A scorer for ``GridSearchCV`` and its kin: minus the cost per row.

    ``criterion`` is ``"expected"`` (the central costs) or ``"worst"`` (the high ones). Regret is
    not offered: each candidate would be compared with itself, and the worst could win.
    To route weights, call ``set_score_request(sample_weight=True)`` on the result.
    """
    span = CostSpan(fn_cost, fp_cost, tp_cost, tn_cost)
    worst = check_choice(criterion, "criterion", ("expected", "worst")) == "worst"
    if prevalence is not None:
        check_share(prevalence, "prevalence")
    costs = span.high if worst else span.central
    return make_scorer(
        cost_per_row,
        greater_is_better=False,
        costs=costs,
        positive=pos_label,
        prevalence=prevalence,
    )


def cost_per_row(
    y: Any,
    y_pred: Any,
    *,
    costs: Any,
    positive: Any,
    prevalence: float | None,
    sample_weight: Any = None,
) -> float:
    """The scorer's metric. Unlike a profile, it accepts a fold that lacks one class."""
    y, y_pred = check_labels(y), check_labels(y_pred, "y_pred")
    labels = np.unique(np.concatenate([y, y_pred]))
    if len(labels) > 1:
        positive = check_target(labels, positive).pos_label
    elif positive is None:
        if labels[0] not in (-1, 0, 1) and costs.tp != costs.tn:
            raise InputError(f"This fold holds only {listing(labels.tolist())}. Set pos_label.")
        positive = 1
    if prevalence is None:
        weight = check_weights(sample_weight, len(y))
    else:
        weight = check_target(y, positive, sample_weight).weight_at(prevalence)
    return Confusion.of(y == positive, y_pred == positive, weight).total(costs) / len(y)
