"""A data set with everything that decides how it may be split, fitted and scored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length, get_tags

from costspan.arrays import Array, Split
from costspan.costs import COST_NAMES, CostSpan
from costspan.estimators.base import CostClassifier
from costspan.estimators.calibrated import CalibratedClassifier
from costspan.estimators.splits import forward_splits, make_splits
from costspan.estimators.wrapping import accepts, final_step, fit_with, take
from costspan.exceptions import InputError, notify
from costspan.validation import Target, check_labels, check_length, check_target, reweight


@dataclass(frozen=True)
class Sample:
    X: Any
    y: Array
    target: Target
    groups: Array | None = None
    time: Array | None = None
    prevalence: float | None = None

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        pos_label: Any,
        weight: Any,
        groups: Any,
        time: Any,
        prevalence: float | None,
    ) -> "Sample":
        y = check_labels(y)
        check_consistent_length(X, y)
        groups, time = (
            None if values is None else check_length(values, len(y), name)
            for values, name in ((groups, "groups"), (time, "time"))
        )
        if time is not None and (time != time).any():
            raise InputError(
                f"time is missing at row {(time != time).argmax()}. Fill or drop that row."
            )
        X = X.tocsr() if hasattr(X, "tocsr") else X
        return cls(X, y, check_target(y, pos_label, weight), groups, time, prevalence)

    def splits(self, cv: Any, seed: int) -> list[Split]:
        """Splits that respect groups and time. Rows of zero weight are tested but count nothing."""
        if self.time is not None and isinstance(cv, int):
            cv = forward_splits(self.time, self.groups, cv)
        weightless = Target(
            self.target.classes, self.target.pos_label, self.target.positive, np.ones(len(self.y))
        )
        return make_splits(cv, self.X, weightless, self.groups, seed)

    def fit(self, estimator: Any, rows: Array | None = None) -> Any:
        """A clone of ``estimator`` trained on ``rows``, with its own validation kept honest too."""
        everything = rows is None
        rows = np.arange(len(self.y)) if rows is None else rows
        model = clone(estimator)
        step, weight = final_step(model), self.target.weight[rows]
        settings, groups = (
            step.get_params(deep=False),
            None if self.groups is None else self.groups[rows],
        )
        if self.prevalence is not None and "prevalence" in settings:
            step.set_params(prevalence=self.prevalence)
        else:
            weight = reweight(self.target.positive[rows], weight, self.prevalence)
        timed = (
            self.time is not None and isinstance(step, CostClassifier) and isinstance(step.cv, int)
        )
        if timed and self.time is not None:
            step.set_params(cv=forward_splits(self.time[rows], groups, step.cv))
        weighted = bool((weight != 1).any())
        if weighted and not accepts(step, "sample_weight"):
            notify(
                f"{type(step).__name__} takes no sample_weight, so weights reach only its score."
            )
        arguments = {"sample_weight": weight if weighted else None, "groups": groups}
        X = self.X if everything else self._rows(model, rows, rows)
        fit_with(model, X, self.y[rows], **{k: v for k, v in arguments.items() if accepts(step, k)})
        if timed:
            step.set_params(cv=settings["cv"])
        return model

    def decide(self, estimator: Any, split: Split) -> tuple[Array, Array, Array | None]:
        """Train on one part of the split, and return :func:`decisions` on the other."""
        train, test = split
        return decisions(
            self.fit(estimator, train), self._rows(estimator, test, train), self.target.pos_label
        )

    def _rows(self, estimator: Any, rows: Array, train: Array) -> Any:
        X = take(self.X, rows)
        return X[:, train] if get_tags(estimator).input_tags.pairwise else X


def decisions(model: Any, X: Any, pos_label: Any) -> tuple[Array, Array, Array | None]:
    """Which rows are flagged, their scores for ``pos_label``, and any calibrated probabilities."""
    if isinstance(model, Pipeline):
        return decisions(model[-1], model[:-1].transform(X) if len(model) > 1 else X, pos_label)
    column = model.classes_.tolist().index(pos_label)
    if isinstance(model, CostClassifier):
        scores = (2 * column - 1) * model.decision_function(X)
        if isinstance(model, CalibratedClassifier) and model.pos_label_ == pos_label:
            return scores > 0, scores, model.probability_of(scores)
        return scores > 0, scores, None
    flagged = model.predict(X) == pos_label
    if hasattr(model, "decision_function"):
        return flagged, (2 * column - 1) * model.decision_function(X), None
    has_probabilities = hasattr(model, "predict_proba")
    return flagged, model.predict_proba(X)[:, column] if has_probabilities else flagged * 1.0, None


def span_of(estimator: Any, given: dict[str, Any]) -> CostSpan:
    """The costs that were given, and for the rest the estimator's own."""
    own = final_step(estimator).get_params(deep=False)
    costs = {name: own.get(name) if given[name] is None else given[name] for name in COST_NAMES}
    return CostSpan(**{name: value for name, value in costs.items() if value is not None})
