"""Bring the fitted state of earlier releases' models into today's form.

A joblib dump holds a classifier's attributes as they were. A model file of an earlier version holds
the same parts, so its migration uses :func:`upgrade_policy` too.
"""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import numpy as np

from costspan.arrays import Array, log_proba_of, require
from costspan.costs import COST_NAMES, Costs, CostTable, StatedCosts
from costspan.costs.arguments import given_costs, without_defaults
from costspan.costs.span import criterion_point
from costspan.policy.base import MarginPolicy, Policy
from costspan.policy.calibration_sample import CalibrationSample
from costspan.policy.charges import LearnedPrices
from costspan.policy.least_favourable import LeastFavourablePrior
from costspan.policy.limits.base import Limit
from costspan.policy.limits.promise import Promise, ProvenPromise
from costspan.policy.params import LimitParams
from costspan.policy.policy import DecisionPolicy
from costspan.preprocessing.encoder import reader_for

_POLICY_PARTS = {
    "_table_": "table",
    "_flag_rates_": "flag_rates",
    "_outlook_": "outlook",
    "_mixture_": "mixture",
    "_restraint_": "restraint",
    "_witnesses_": "witnesses",
    "threshold_": "threshold",
    "training_share_": "training_share",
    "odds_histogram_": "odds_histogram",
}
"""The attributes that ``policy_`` has replaced, with their names in old model files."""


def upgrade_classifier(state: dict[str, Any]) -> dict[str, Any]:
    """Return a pickled classifier's attributes as today's release would have set them."""
    state = dict(state)
    if "encoder" not in state:  # Release 0.1.0
        state |= {"encoder": None, "cost_table": None, "unknowns": None}
        if state.pop("span_", None):
            costs = StatedCosts(without_defaults({name: state[name] for name in COST_NAMES}))
            state["_table_"] = CostTable(costs, state["classes_"], state["pos_label_"])
            state["encoder_"] = None
        if "estimators_" in state:  # The members of CODIS were always trained on 0 and 1.
            state["_members_pos_label"] = 1
    if "_table_" in state:
        parts = {new: state.pop(old) for old, new in _POLICY_PARTS.items() if old in state}
        parts |= {name: vars(parts[name]) for name in ("restraint", "witnesses") if name in parts}
        state["policy_"] = upgrade_policy(parts | {"settings": state, "encoder": state["encoder_"]})
        state["fingerprint_"] = state.pop("_memory_", None)
        state["reference_profile_"] = state.pop("_portrait_", None)
        state["group_size_"] = 1.0
        state.pop("_trained_on_pandas", None)
    return state


def upgrade_policy(parts: Mapping[str, Any]) -> Policy:
    """Build a policy from the parts of ``_POLICY_PARTS``, the ``settings`` and the ``encoder``."""
    table, settings, encoder = parts["table"], parts["settings"], parts["encoder"]
    reader = None if encoder is None else reader_for(encoder)
    if "threshold" not in parts:
        return MarginPolicy(table=table, reader=reader, flag_rates=parts.get("flag_rates"))
    if "odds_histogram" in parts:
        parts = {**parts, **_from_histogram(parts, settings["criterion"])}
    restraint = parts.get("restraint", {"limits": LimitParams()})
    params, prices = restraint["limits"], []
    limits: list[Limit] = []
    for limit, keyword in params.stated(table):
        if isinstance(limit, Promise):  # Cuts and scores were log odds of the positive class.
            is_recall = keyword == "min_recall"
            limit = ProvenPromise(limit, restraint["cuts"][is_recall] * (1 if is_recall else -1))
        elif len(restraint["bars"]):  # The gains that a share's rows must exceed are its prices.
            rates = np.clip(restraint["bars"], 0, None)[:, None, None].repeat(2, axis=1)
            typical = rates[0, 0] * (np.arange(len(table.actions)) == restraint["limited"])
            prices.append(LearnedPrices(len(limits), [()], rates, typical))
        limits.append(limit)
    scores = parts.get("witnesses", {"scores": {}})["scores"]
    sides = {
        "min_recall": (table.pos_column, 1),
        "max_false_alarm_rate": (1 - table.pos_column, -1),
    }
    return DecisionPolicy(
        table=table,
        reader=reader,
        limit_params=params,
        limits=limits,
        prices=prices,
        threshold=parts["threshold"],
        criterion=settings["criterion"],
        prevalence=settings["prevalence"],
        sample=parts["outlook"],
        promise_scores={sides[name][0]: sides[name][1] * own for name, own in scores.items()},
        prior=parts["mixture"],
    )


def _from_histogram(parts: Mapping[str, Any], criterion: str) -> dict[str, object]:
    """Turn release 0.1.0's histogram of log odds into a sample, and its threshold into a prior."""
    table, threshold, share = parts["table"], parts["threshold"], parts["training_share"]
    (odds, mass), span = parts["odds_histogram"], table.span
    require(span is not None and 0 < threshold < 1, "threshold")
    shares = np.where(table.classes == table.pos_label, share, 1 - share)
    log_proba = log_proba_of(odds, table.pos_column)
    sample = CalibrationSample(log_proba, mass, {}, shares, size=mass.copy(), rows=None)
    if criterion != "regret" or span.is_exact:
        ends, chances = [criterion_point(span, criterion)], np.ones(1)
    else:  # At the threshold, flagging gains at one end of the ratios what it loses at the other.
        ends = [span.least_ratio, span.greatest_ratio]
        gains = np.abs([threshold * at.miss - (1 - threshold) * at.alarm for at in ends])
        chances = gains[::-1] / gains.sum()
    points = np.array([table.point_of(at) for at in ends])
    prior = LeastFavourablePrior.from_points(table.uncertainty, points, chances)
    return {"outlook": sample, "mixture": prior}


def cost_per_row(
    y: Array,
    y_pred: Array,
    *,
    costs: StatedCosts | Costs,
    sample_weight: Array | None = None,
    **keywords: Any,
) -> float:
    """Stand in for the metric of a pickled scorer. That of release 0.1.0 held four exact costs."""
    if isinstance(costs, Costs):
        costs = StatedCosts(without_defaults(given_costs(*costs)))
    metric = resolve_name("costspan.evaluation.scoring:cost_per_row")
    return metric(y, y_pred, costs=costs, sample_weight=sample_weight, **keywords)
