"""How a classifier explains its decisions, and watches the rows that it decides."""

from abc import abstractmethod
from collections.abc import Iterable
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array, Features, Label, Matrix, Values
from costspan.estimators.lens import Lens
from costspan.estimators.reading import ReadsInput
from costspan.exceptions import InputError, listing, notify, without_notices
from costspan.inspection.cases import DisplayRows
from costspan.inspection.reasons import Decided, Usual, reasons_for
from costspan.inspection.shapley import Shapley
from costspan.model_selection.held_out import Columns
from costspan.monitoring.drift import DriftCounter
from costspan.monitoring.label_shift import Past, Present
from costspan.monitoring.result import Monitoring
from costspan.policy.rule import joined
from costspan.preprocessing.cells.names import find_column
from costspan.preprocessing.cells.reading import Cells
from costspan.preprocessing.frames import Frame, Input, index_of, result_table
from costspan.runtime.size_limits import check_memory
from costspan.validation import check_count, check_weights
from costspan.wording import Wording

BASELINE = "baseline"


class Unlabelled(NamedTuple):
    """A batch of rows to monitor."""

    X: Input
    weight: Values | None = None


class Explains(ReadsInput):
    """The private methods take a ``Lens``, through which a pipeline calls them too."""

    classes_: Array
    pos_label_: Label

    def explain(self, X: Features, label: Label | None = None) -> Frame:
        """What each column adds to each row's log odds, as estimated Shapley values.

        They are measured from rows that are typical of training, and a row's do not depend on the
        others in X. A row takes about as long as predicting a few thousand.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.
        label : label or None
            The class whose log odds are explained. None is ``pos_label``, of two classes.

        Returns
        -------
        data frame
            A column for each of training's, and ``baseline``. A row adds up to its log odds or,
            for an SVM, to its margin. Of pandas, with X's index, if X is pandas, else of polars.
        """
        return self._explain(Lens([], self), X, label)

    def monitor(self, X: Features, sample_weight: Values | None = None) -> Monitoring:
        """Compare rows that have no labels yet with those of training.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of dicts
            Rows with the training columns. A capacity that is a count is for all of them.
        sample_weight : array-like of shape (n_rows,) or None
            Multiplies each row's costs. With None, weights count neither here nor in ``training``.

        Returns
        -------
        Monitoring
            ``shifted`` names the columns whose change is both real and large. ``action_shares``,
            the estimated ``class_shares`` and ``expected_cost`` are also under ``training``. The
            estimates assume that each class looks as it did. ``to_html`` writes a page.
        """
        return self._monitor(Lens([], self), [Unlabelled(X, sample_weight)])

    @abstractmethod
    def _log_proba(self, X: Matrix) -> Array:
        """A model that is not calibrated gives what its margin would mean as log odds."""

    @abstractmethod
    def _decided(self, log_proba: Array, columns: Columns) -> Decided: ...

    @abstractmethod
    def _past(self, lens: Lens, class_shares: Array | None) -> Past:
        """``class_shares`` are those in use, as far as the caller knows them."""

    def _explain(self, lens: Lens, X: Features, label: Label | None) -> Frame:
        shapley, favoured = self._shapley(lens), self.classes_ == self._label_to_explain(label)
        self._features(lens.reach(X))  # For its errors and notices.
        cases = lens.cases(X)
        check_memory(8 * len(cases) * len(lens.names), f"The contributions of {len(cases):,} rows")
        found = shapley.of(cases.table, np.tile(favoured, (len(cases), 1)))
        columns = dict.fromkeys(lens.all_names, np.zeros(len(cases)))
        columns |= dict(zip(lens.names, found.columns.T, strict=True))
        named = {name + "_input" * (name == BASELINE): own for name, own in columns.items()}
        return result_table(named | {BASELINE: found.baseline}, index_of(X))

    def _label_to_explain(self, label: Label | None) -> Label:
        labels = self.classes_.tolist()
        if label is None and len(labels) == 2:
            return self.pos_label_
        if label not in labels:
            raise InputError(
                f"label={label!r} names no class whose log odds could be explained. Choose from "
                f"{listing(labels)}."
            )
        return labels[labels.index(label)]

    def _shapley(self, lens: Lens) -> Shapley:
        return Shapley(lambda table: self._log_proba(lens.features(table)), lens.background)

    def _reasons(self, lens: Lens, X: Input, count: int) -> dict[str, Array]:
        """The columns that ``decide`` adds."""
        if not check_count(count, "reasons", least=0):
            return {}
        cases = lens.cases(X)
        with without_notices():
            features, columns = self._read(lens.reach(X))
        decided = self._decided(self._log_proba(features), columns)
        return self._reasons_for(lens, cases, decided, count)

    def _reasons_for(
        self, lens: Lens, cases: DisplayRows, decided: Decided, count: int
    ) -> dict[str, Array]:
        most = len(lens.names) + len(decided.columns)
        return reasons_for(cases, decided, self._shapley(lens), self._usual(lens), min(count, most))

    def _usual(self, lens: Lens) -> Usual:
        portrait = lens.portrait
        medians = {
            lens.names[column]: float(median)
            for column, median, is_category in zip(
                portrait.columns, portrait.usual[:, 1], portrait.is_category, strict=True
            )
            if not is_category
        }
        found = {name: find_column(name, medians) for name in self._table_.stated.columns}
        even = np.full(len(self.classes_), 1 / len(self.classes_))
        return Usual(even, {name: medians[column] for name, column in found.items() if column})

    def _monitor(
        self,
        lens: Lens,
        batches: Iterable[Unlabelled],
        class_shares: Array | None = None,
        wording: Wording | None = None,
    ) -> Monitoring:
        census, scored, weights, refusal = DriftCounter(lens.portrait, lens.headings), [], [], None
        for X, weight in batches:
            census.add(cases := lens.cases(X))
            weights.append(check_weights(weight, len(cases)))
            try:
                scored.append(self._scored(lens, X))
            except InputError as error:  # Its columns can still be compared.
                refusal = refusal or error
        if not sum(map(len, weights)):
            raise InputError("X has no rows. Give at least one.")
        past, present = self._past(lens, class_shares), Present()
        if refusal is None:
            log_proba, columns = zip(*scored, strict=True)
            decided = self._decided(np.vstack(log_proba), joined(columns))
            present = Present.of(decided, np.concatenate(weights), past.mixing)
        else:
            notify(f"The model cannot decide these rows, so only columns are compared. {refusal}")
        return Monitoring(
            **vars(present.figures),
            class_shares_ci=present.class_shares_ci,
            rows=sum(map(len, weights)),
            columns_checked=len(lens.portrait.columns),
            shifts=census.shifts(past.class_shares, present.class_shares),
            training=past.figures(self._table_, weighted=weight is not None),
            _table=self._table_,
            _wording=wording or Wording(),
        )

    def _scored(self, lens: Lens, X: Input) -> tuple[Array, Columns]:
        """Without the notices of what is new in X. A file's wait for its reader to ask."""
        with nullcontext() if isinstance(X, Cells) else without_notices():
            features, columns = self._read(lens.reach(X))
        return self._log_proba(features), columns
