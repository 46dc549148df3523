"""A classifier whose only evidence is the scores that some other model has given."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl
from scipy.special import log_expit, log_softmax
from sklearn.base import clone

from costspan.arrays import Array, Features, Label, LabelKey, Values, log_proba_of, other_class
from costspan.costs import CostTable, StatedCosts
from costspan.costs.table import spare_classes
from costspan.docstrings import with_shared_parameters
from costspan.estimators.base import cost_arguments, named_columns
from costspan.estimators.calibrated import CalibratedClassifier
from costspan.exceptions import (
    InputError,
    by_interface,
    listing,
    notify,
    option_name,
    without_notices,
)
from costspan.io.cost_columns import name_row, read_complete_columns
from costspan.metrics.roc import check_scores, roc_curve
from costspan.model_selection.held_out import HeldOut
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import Split
from costspan.policy.base import ScoredRows
from costspan.policy.params import LimitParams
from costspan.policy.policy import adjust_to_prevalence
from costspan.policy.proof import Proof, check_enough
from costspan.preprocessing.cells.column_type import NOT_A_SCORE
from costspan.preprocessing.cells.text import find_column, find_columns
from costspan.preprocessing.encoder import TableEncoder, reader_for
from costspan.preprocessing.frames import Input, as_polars, column_names
from costspan.preprocessing.labels import matching
from costspan.preprocessing.typed_columns import TypedColumns
from costspan.probability.calibration import Softmax, held_out_proba
from costspan.probability.monotone_calibration import MonotoneCurve
from costspan.validation import are_probabilities, parameter

ScoreColumns: TypeAlias = str | int | Mapping[LabelKey, str | int]
LEAST_PROBABILITY = 1e-15  # Keeps the log odds of 0 and 1 finite.
_NEEDS_SCORE = "Every row needs a score. Correct the cell, or drop the row."


def _check_column(value: object, name: str) -> None:
    columns = list(value.values()) if isinstance(value, Mapping) else [value]
    if not columns or not all(isinstance(column, str | Integral) for column in columns):
        raise InputError(
            f"{name}={value!r} is not allowed. Give the name or the position of a column, or a "
            "dict with one for each label."
        )


def _check_calibrate(value: object, name: str) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name}={value!r} is not allowed. Give True or False.")


@with_shared_parameters
@dataclass(repr=False, eq=False)
class ScoreClassifier(CalibratedClassifier):
    """Decides for uncertain costs from the scores of a model that you already have.

    The scores are a column of X, on any scale: probabilities, odds, points or percentiles. Fit it
    on rows that the other model was not trained on. X's other columns are used only where a cost
    formula or a limit names them.

    Parameters
    ----------
    column : str, int, dict or None
        The name or the position of the column of scores, where a higher score means that
        ``pos_label`` is more likely. With several classes, a dict from each label to its column.
        None takes the columns that no formula or limit names, in the order of the classes.
    calibrate : bool
        Whether to learn the probabilities from the labels, by a monotone curve. Scores that run
        the other way are then reversed, with a notice. With False the scores are taken to be
        probabilities, and ``fit`` needs y only for a promise.
    encoder : TableEncoder or None
        Supplies the decimal mark and the types, where the columns are written as text.
    cv : int, splitter or list of (train, test) indices
        It has no effect, since the scores were made without these rows.
    $shared_parameters

    Attributes
    ----------
    $fitted_attributes
    columns_ : list of str
        The one column of scores, or the column of each class.
    threshold_ : float or None
        Rows whose probability of ``pos_label`` is above it are flagged. None if no one threshold
        holds for all rows.
    score_threshold_ : float or None
        The same threshold on the scale of the scores. Rows whose score is at least this are
        flagged or, if ``is_reversed_``, those whose score is at most this.
    is_reversed_ : bool
        Whether there is one column of scores, and it runs the other way.

    Examples
    --------
    >>> rows = [{"pd": 0.02, "amount": 900}, {"pd": 0.1, "amount": 300}, {"pd": 0.3, "amount": 80}]
    >>> model = ScoreClassifier("pd", calibrate=False, fn_cost="0.6 * amount", fp_cost=15).fit(rows)
    >>> model.predict(rows).tolist()
    [0, 1, 1]
    """

    _takes_typed_columns = True

    column: ScoreColumns | None = parameter(None, _check_column)
    _: KW_ONLY
    calibrate: bool = parameter(True, _check_calibrate)

    @with_shared_parameters
    def fit(
        self,
        X: Features,
        y: Values | None = None,
        sample_weight: Values | None = None,
        groups: Values | None = None,
        time: Values | None = None,
        *,
        taken: Values | None = None,
        chance: Values | float | None = None,
        recommended: Values | None = None,
    ) -> Self:
        """Calibrate the scores and fit the policy. If that fails, the model stays as it was.

        Parameters
        ----------
        X : data frame, array or list of dicts
            The scores, and any columns that the cost formulas and the limits name.
        y : array-like of shape (n_rows,) or None
            The labels. Without them, the classes are those of ``column`` or ``cost_table``, or else
            ``pos_label`` and "not" that, or else 0 and 1.
        $shared_parameters

        Returns
        -------
        self
        """
        past = {"taken": taken, "chance": chance, "recommended": recommended}
        super().fit(X, y, sample_weight, groups, time, **past)  # type: ignore[arg-type]
        if y is None:  # Rows are recognised by their labels too.
            self.fingerprint_ = None
        return self

    @property
    def is_reversed_(self) -> bool:
        """Whether there is one column of scores, and it runs the other way."""
        return len(self.curves_) == 1 and self.curves_[0].is_reversed

    @property
    def score_threshold_(self) -> float | None:
        """The score at which flagging begins. It is infinite if all rows get the same action."""
        if self.threshold_ is None or len(self.columns_) > 1:
            return None
        sign, policy, flag = -1.0 if self.is_reversed_ else 1.0, self.policy_, self._table.flag

        def is_flagged(score: float) -> bool:
            log_proba = adjust_to_prevalence(policy, self._calibrated(np.array([[sign * score]])))
            return bool(ScoredRows.from_policy(policy, log_proba, {}).actions[0] == flag)

        low, high = 0.0, 1.0
        if self.curves_:  # Far beyond its knots, a curve is flat.
            first, last = np.sort(sign * self.curves_[0].knots[[0, -1]]).tolist()
            low, high = first - 1e6 * (last - first), last + 1e6 * (last - first)
        if is_flagged(low) or not is_flagged(high):
            return sign * (-np.inf if is_flagged(low) else np.inf)
        while low < (middle := (low + high) / 2) < high:
            low, high = (low, middle) if is_flagged(middle) else (middle, high)
        return sign * high

    def _training_labels(self, X: Input, y: Values | None) -> Values:
        """Return y or, without it, labels that are drawn from the probabilities.

        Drawn labels serve only the summaries of each class that monitoring compares with.
        """
        self._has_labels_ = y is not None
        if y is not None:
            return y
        promises = LimitParams.from_estimator(self).promising
        if self.calibrate or promises:
            need = option_name(promises[0]) if promises else "Calibration"
            need = "A promise" if promises == ["limits"] else need
            remedy = "" if promises else " If the scores are probabilities, set calibrate=False."
            raise InputError(f"{need} requires y to be passed, but the target y is None.{remedy}")
        classes, positive = self._stated_classes(len(self._score_columns(X)))
        names = self._score_columns(X, classes)
        proba = self._read_scores(X, names, self._make_encoder(X))
        if len(names) == 1:
            proba = np.where(classes == positive, proba, 1 - proba)
        if len(proba) < len(classes):
            raise InputError(f"X has {len(proba)} rows. Give at least {len(classes)} typical ones.")
        draws = np.random.default_rng(0).random((len(proba), 1))
        codes = (draws > proba.cumsum(axis=1)[:, :-1]).sum(axis=1)
        for code in range(len(classes)):  # Every class gets its likeliest row that is still free.
            row = proba[:, code].argmax()
            codes[row], proba[row] = code, -1.0
        return classes[codes]

    def _stated_classes(self, n_columns: int) -> tuple[Array, Label]:
        """Return the classes that the parameters name, and the one that is flagged."""
        costs = StatedCosts(cost_arguments(self))
        named = spare_classes(costs, np.empty(0)) if costs.is_table else []
        named = list(self.column) if isinstance(self.column, Mapping) else named
        positive = self.pos_label
        if not named and isinstance(positive, str):
            named = [positive, f"not {positive}"]
        classes = np.unique(named or range(max(n_columns, 2)))
        if positive is None and n_columns == 1 and not np.array_equal(classes, [0, 1]):
            raise InputError(
                f"Without labels, nothing tells which of the classes {listing(classes.tolist())} "
                f"the scores are for. Name it with "
                f"{by_interface(python='pos_label=', command_line='--positive')}."
            )
        return classes, classes[-1] if positive is None else positive

    def _score_columns(self, X: Input, classes: Array | None = None) -> list[str]:
        """Name the columns of scores, in the order of ``classes`` if those are given."""
        names = _names(X)
        if self.column is None:
            for_costs = self._cost_columns(names)
            found = [name for name in names if name not in for_costs]
        else:
            by_label = self.column if isinstance(self.column, Mapping) else {}
            found = [_find(column, names) for column in by_label.values() or [self.column]]
        if classes is None:
            return found
        labels = classes.tolist()
        order = matching(labels, list(self.column)) if isinstance(self.column, Mapping) else None
        is_enough = len(found) == len(labels) or (len(found) == 1 and len(labels) == 2)
        if not is_enough or None in (order or ()):
            raise InputError(
                f"column={self.column!r} gives the scores {listing(found)}, but the classes are "
                f"{listing(labels)}. Give one column for two classes, or a dict with a column for "
                "each label."
            )
        return found if order is None else [found[index] for index in order if index is not None]

    def _cost_columns(self, names: list[str]) -> set[str | None]:
        return {find_column(name, names) for name in named_columns(self).names}

    def _make_encoder(self, X: Input) -> TableEncoder:
        """Return an encoder that reads the scores as numbers, and besides them only costs."""
        encoder = TableEncoder() if self.encoder is None else clone(self.encoder)
        names, scores, given = _names(X), self._score_columns(X), encoder.types or {}
        for_costs = {find_column(name, names) for name in StatedCosts(cost_arguments(self)).columns}
        types = {n: given.get(n, "use") if n in for_costs else NOT_A_SCORE for n in names}
        for name in scores:
            is_number = getattr(given.get(name), "kind", None) == "number"
            types[name] = given[name] if is_number else "number"
        return encoder.set_params(types=types)

    def _fit_encoder(self, encoder: TableEncoder, rows: Rows) -> TypedColumns:
        self.columns_ = self._score_columns(rows.X, rows.classes)
        self._read_scores(rows.X, self.columns_, encoder)
        with nullcontext() if self._has_labels_ else without_notices():
            return super()._fit_encoder(encoder, rows)

    def _read_features(self, X: Input) -> TypedColumns:
        if not isinstance(X, TypedColumns):  # The encoder alone would fill in a missing score.
            self._read_scores(X, self.columns_, self.encoder_)
        return super()._read_features(X)

    def _read_scores(self, X: Input, names: list[str], encoder: TableEncoder | None) -> Array:
        """Read and check the scores, in shape (n_rows, n_columns)."""
        reader = None if encoder is None else reader_for(encoder)
        scores = read_complete_columns(X, names, reader, _NEEDS_SCORE)
        proba = np.hstack([scores, 1 - scores]) if len(names) == 1 else scores
        if not self.calibrate and not (is_valid := are_probabilities(proba)).all():
            row = int(is_valid.argmin())
            rule = "lies between 0 and 1" + " and adds up to 1 over the classes" * (len(names) > 1)
            drop = by_interface(python="calibrate=False", command_line="--no-calibrate")
            raise InputError(
                f"In {name_row(X, row)}, {listing(names)} holds {listing(scores[row].tolist())}, "
                f"but a probability {rule}. For scores on another scale, fit without {drop}."
            )
        return scores

    def _scores_in(self, features: TypedColumns) -> Array:
        return features.values[:, [list(features.codes).index(name) for name in self.columns_]]

    def _fit_probabilities(self, rows: Rows[TypedColumns], seed: int) -> HeldOut:
        used = rows.take(rows.weighted)
        scores, self.softmax_ = self._scores_in(used.X), None
        targets = used.indicators if len(self.columns_) > 1 else used.positive[:, None]
        self.curves_ = [
            MonotoneCurve.fit(column, is_class, used.weight)
            for column, is_class in zip(scores.T, targets.T, strict=True)
            if self.calibrate
        ]
        if len(self.curves_) > 1:
            self.softmax_ = Softmax.fit(self._one_vs_rest(scores), targets, used.weight)
        if self._has_labels_:
            self._report_direction(scores, targets, used)
        untrained = Split(rows.weighted[:0], rows.weighted)
        return held_out_proba(rows, [untrained], self._calibrated(scores))

    def _report_direction(self, scores: Array, targets: Array, rows: Rows) -> None:
        positive = by_interface(python="pos_label=", command_line="--positive")
        for index, name in enumerate(self.columns_):
            if self.curves_:
                is_reversed, effect = self.curves_[index].is_reversed, "so they are reversed"
            else:
                is_reversed = roc_curve(targets[:, index], scores[:, index], rows.weight).auc < 0.5
                effect = "but they are used as they are"
            if is_reversed and len(self.columns_) == 1:
                negative = other_class(rows.classes, rows.pos_label)
                notify(
                    f"Higher scores go with {negative!r}, {effect}. If you did not expect that, "
                    f"check {positive}."
                )
            elif is_reversed:
                notify(
                    f"Higher scores in {name!r} go with other classes than "
                    f"{rows.classes.tolist()[index]!r}, {effect}. If you did not expect that, "
                    "check which column belongs to which class."
                )

    def _one_vs_rest(self, scores: Array) -> Array:
        """Return each class's log probability by its own curve, in shape (n_rows, n_classes)."""
        odds = [curve(column) for curve, column in zip(self.curves_, scores.T, strict=True)]
        return log_expit(np.column_stack(odds))

    def _calibrated(self, scores: Array) -> Array:
        """Turn scores of shape (n_rows, n_columns) into log probabilities."""
        if self.softmax_ is not None:
            return self.softmax_(self._one_vs_rest(scores))
        if self.curves_:
            return log_proba_of(self.curves_[0](scores[:, 0]), self._pos_column)
        if len(self.columns_) == 1:
            scores = np.where(self.classes_ == self.pos_label_, scores, 1 - scores)
        return log_softmax(np.log(scores.clip(LEAST_PROBABILITY)), axis=1)

    def _training_log_proba(self, features: TypedColumns) -> Array:
        return self._calibrated(self._scores_in(features))

    def _class_shares(self, rows: Rows, log_proba: Array) -> Array:
        """Return the class shares of training or, for given probabilities, their mean."""
        if self.calibrate:
            return super()._class_shares(rows, log_proba)
        return np.exp(log_proba).mean(axis=0)

    def _set_aside(self, rows: Rows, proofs: list[Proof], seed: int) -> tuple[Rows, Rows]:
        check_enough(proofs, rows)
        return rows, rows.take(rows.weighted)  # Calibration does not change their order.

    def _compare_with_constant(self, rows: Rows, actions: Array) -> None:
        if self._has_labels_:
            super()._compare_with_constant(rows, actions)


def check_score_array(scores: Values, rows: Rows) -> Array:
    """Return scores of shape (n_rows,) for two classes, and otherwise (n_rows, n_classes)."""
    values = check_scores(scores, len(rows))
    if not rows.is_binary and values.shape[1:] != rows.classes.shape:
        raise InputError(
            f"scores has shape {values.shape}. Give a column for each of the classes "
            f"{listing(rows.classes.tolist())}, in that order."
        )
    if rows.is_binary and values.ndim != 1:
        raise InputError(f"scores has shape {values.shape}. Give one score per row, as a 1d array.")
    return values


def classifier_for_scores(
    scores: Array, rows: Rows, table: CostTable, **params: Any
) -> tuple[ScoreClassifier, Rows]:
    """Return an unfitted classifier for an array of scores, and the rows as it takes them."""
    columns = scores.reshape(len(scores), -1).T
    # No formula can name a column that has a backtick in its name.
    names = [f"`scores {k}`" for k in range(len(columns))] if scores.ndim > 1 else ["`scores`"]
    named = dict(zip(names, columns, strict=True))
    column = dict(zip(rows.classes.tolist(), names, strict=True)) if scores.ndim > 1 else names[0]
    model = ScoreClassifier(column, **table.stated.arguments, pos_label=rows.pos_label, **params)
    return model, rows.with_features(pl.DataFrame(named | dict(rows.cost_columns)))


def _names(X: Input) -> list[str]:
    return column_names(X) or as_polars(X).columns


def _find(column: object, names: list[str]) -> str:
    """Return the name of the column that is given by its name or by its position."""
    if isinstance(column, str) or str(column) in names:
        return find_columns([str(column)], names)[str(column)]
    if not isinstance(column, Integral) or not -len(names) <= int(column) < len(names):
        raise InputError(f"X has {len(names)} columns, so column={column!r} is not one of them.")
    return names[int(column)]
