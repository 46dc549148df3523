"""Prepare another fitted model, such as last month's, to be compared with on the same rows.

Its probabilities go through the estimate's own costs and limits, and only rows that it was not
trained on count.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from costspan.arrays import Array
from costspan.estimators.fitted_model import FittedModel
from costspan.evaluation.basis import EstimateBasis
from costspan.evaluation.cross_validation import TooFewRows, has_enough_classes
from costspan.exceptions import InputError, listing, notify, without_notices
from costspan.model_selection.duplicates import row_hashes
from costspan.model_selection.fitting import reraise_as_input_error
from costspan.model_selection.rows import Prevalence, Rows
from costspan.policy.base import ScoredRows
from costspan.policy.fitting import fit_policy
from costspan.policy.policy import DecisionPolicy, adjust_to_prevalence
from costspan.preprocessing.frames import Input
from costspan.preprocessing.labels import matching

_CLEAR = 3  # Standard errors.
_UNEVEN = 0.1  # By so much a class's share must differ from a half, to tell that it has flipped.


@dataclass(frozen=True, repr=False, eq=False)
class OtherModel:
    """A fitted model, with what it makes of all the rows."""

    model: FittedModel
    transformed: Input
    log_proba: Array | None
    """At the class shares of its training, if it is one of costspan's calibrated classifiers."""
    is_new: Array
    """A mask of the rows that it was not trained on."""

    @classmethod
    def from_model(cls, model: BaseEstimator, X: Input, rows: Rows, called: str) -> Self:
        """Score the rows, which X holds as this model takes them. ``called`` starts a message."""
        try:
            fitted = FittedModel.from_estimator(model)
        except NotFittedError:
            raise InputError(f"{called} is not fitted. Fit it, or load a saved one.") from None
        known, labels = np.unique(fitted.classifier.classes_).tolist(), rows.classes.tolist()
        if len(known) != len(labels) or matching(labels, known) != list(range(len(known))):
            raise InputError(
                f"{called} knows the classes {listing(known)}, but these rows have "
                f"{listing(labels)}. Check the labels, and that it is a model for the same job."
            )
        log_proba = None
        try:
            with without_notices(), reraise_as_input_error(model):
                transformed = fitted.transform(X)
                if fitted.has_policy and isinstance(policy := fitted.policy, DecisionPolicy):
                    in_use = fitted.log_proba(fitted.preprocessing.read_features(transformed))
                    log_proba = log_softmax(in_use - policy.prevalence_offsets, axis=1)
                hashes = row_hashes(fitted.comparable_cells(transformed))
        except InputError as error:
            raise InputError(f"{called} cannot read these rows. {error}") from None
        fingerprint, is_new = fitted.fingerprint, np.ones(len(rows), bool)
        if fingerprint is None or (overlap := fingerprint.seen(rows, hashes)) is None:
            notify(
                f"{called} cannot tell which of these rows it was trained on, so it is judged on "
                "all of them. Any that it has seen flatter it."
            )
        elif overlap.rows:
            is_new = fingerprint.are_new(rows, hashes)
        return cls(fitted, transformed, log_proba, is_new)

    def scored_for(self, basis: EstimateBasis) -> ScoredRows | None:
        """Return all the rows under the estimate's costs and limits, if the model can obey them."""
        if self.log_proba is None or not isinstance(own := self.model.policy, DecisionPolicy):
            return None
        try:
            with without_notices():
                policy = fit_policy(
                    replace(
                        own,
                        table=basis.table,
                        limit_params=basis.limits,
                        criterion=basis.criterion,
                        prevalence=basis.prevalence,
                    )
                )
                log_proba = adjust_to_prevalence(policy, self.log_proba)
                return ScoredRows.from_policy(policy, log_proba, basis.rows.cost_columns).check(str)
        except InputError:  # It was not trained for a promise, or lacks a limit's held-out values.
            return None

    def own_decisions(self) -> Array:
        """Return what the model predicts for its own costs and limits."""
        with without_notices(), reraise_as_input_error(self.model.classifier):
            return np.asarray(self.model.classifier.predict(self.transformed))

    def fits_swapped_labels(self, tested: Rows) -> bool:
        """Tell whether the model predicts these rows well once their two labels are swapped.

        The classes' shares must have changed places too, which a real change seldom brings about.
        """
        if self.log_proba is None or not tested.is_binary:
            return False
        proba, swapped = np.exp(self.log_proba[tested.numbers, 0]), tested.codes
        weight = tested.weight / tested.weight.sum()
        share = weight @ swapped
        gains = (share - swapped) ** 2 - (proba - swapped) ** 2  # In the Brier score.
        is_clear = weight @ gains > _CLEAR * np.linalg.norm(weight * (gains - weight @ gains))
        return bool(is_clear and (share - 0.5) * (weight @ proba - 0.5) > _UNEVEN**2)


def check_enough_new(rows: Rows, new: Array, prevalence: Prevalence | None, called: str) -> None:
    """Refuse a comparison if the rows at the indices ``new`` lack a class."""
    if not has_enough_classes(rows, new, prevalence):
        raise TooFewRows(
            f"{called} can be compared only on rows that neither model was trained on. There are "
            f"{len(new):,} of those, and each class needs some. Add later rows."
        )
