"""What each column saves: the cost of deciding without knowing it, less that of the decisions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from costspan.arrays import Array
from costspan.estimators.base import CostClassifier
from costspan.estimators.calibrated import CalibratedClassifier
from costspan.evaluation.deciding import decided_together
from costspan.evaluation.held_out_costs import HeldOutCosts, gathered
from costspan.evaluation.probes import Known, Probe
from costspan.model_selection.held_out import Columns, HeldOut
from costspan.model_selection.rows import Rows
from costspan.policy.allocation import Batch
from costspan.preprocessing.frames import column_names
from costspan.runtime.parallel import on_threads

_MOST_CELLS, _LEAST_ROWS = 200_000, 1000  # Each cell is scored up to eight times.
PRICE_FIELDS = ("column", "worth", "low", "high")


class Worth(NamedTuple):
    """Per row, with a 95% interval."""

    column: str
    worth: float
    low: float
    high: float
    changes: float
    """The share of the decisions that would be others without the column. It needs no labels, so
    it is far surer than the worth."""


def changes_of(worths: Sequence[Worth]) -> dict[str, float] | None:
    in_order = sorted(worths, key=lambda line: -line.changes)
    return {line.column: line.changes for line in in_order} or None


def _largest_first(worths: Sequence[Worth]) -> list[Worth]:
    return sorted(worths, key=lambda line: -line.worth)


def probed_rows(rows: Rows, tested: Array) -> Array:
    """Those of the tested rows that the columns are priced on: all, or a sample of each class."""
    width = len(column_names(rows.X)) or getattr(rows.X, "shape", (1,))[-1]
    tested, most = np.unique(tested), max(_MOST_CELLS // max(width, 1), _LEAST_ROWS)
    if len(tested) <= most:
        return tested
    rng, strata = np.random.default_rng(0), (2 * rows.codes + (rows.weight > 0))[tested]
    members = [tested[strata == stratum] for stratum in np.unique(strata)]
    parts = [rng.permutation(own)[: -(-most * len(own) // len(tested))] for own in members]
    return np.sort(np.concatenate(parts))


@dataclass(frozen=True, repr=False, eq=False)
class Appraisal:
    """Each split's probe, and the positions of its rows in the data."""

    probes: Sequence[Probe]
    tests: Sequence[Array]

    @classmethod
    def of(
        cls, probes: Sequence[Probe | None], tests: Sequence[Array], probed: Array
    ) -> "Appraisal | None":
        """From each split's test rows, of which its probe has those among ``probed``."""
        kept = {
            probe: test[np.isin(test, probed)]
            for probe, test in zip(probes, tests, strict=True)
            if probe is not None
        }
        return cls(list(kept), list(kept.values())) if kept else None

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for probe in self.probes for name in probe.used))

    def worths(self, estimate: HeldOutCosts) -> list[Worth]:
        """The dearest first."""
        size = estimate._data.take(np.concatenate(self.tests)).sizes_at(estimate.prevalence)
        sizes = np.split(size, np.cumsum([len(test) for test in self.tests])[:-1])
        own = HeldOutCosts(
            self._held_out(estimate, sizes, None),
            estimate._table,
            estimate.scheme,
            estimate.prevalence,
            estimate.refitted,
            _limits=estimate._limits,
            _data=estimate._data,
        )
        terms = estimate._table.uncertainty.central_terms
        intervals, realised = own._intervals(terms), own._realised

        def worth_of(name: str) -> Worth:
            actions = np.asarray(self._held_out(estimate, sizes, name)._actions)
            worth = float((realised.outcomes.total(actions) - realised.own) @ terms)
            low, high = intervals.interval_against_actions(worth, actions)
            changes = np.average(actions != realised.actions, weights=own.row_weight)
            return Worth(name, worth, low, high, float(changes))

        first = self.probes[0]  # Another library's model may not bear being asked on two threads.
        classifier = first.lens.classifier
        n_jobs = classifier.n_jobs if first.is_ours and not classifier._wraps_estimator else 1
        return _largest_first(on_threads(worth_of, self.names, n_jobs))

    def table(self, worths: list[Worth]) -> Columns:
        """With a line of zeros for each column that the encoder left out."""
        unused = [name for name in self.probes[0].left_out if name not in self.names]
        lines = _largest_first([*worths, *(Worth(name, 0.0, 0.0, 0.0, 0.0) for name in unused)])
        return {key: np.array([getattr(line, key) for line in lines]) for key in PRICE_FIELDS}

    def _held_out(self, estimate: HeldOutCosts, sizes: list[Array], without: str | None) -> HeldOut:
        known = [probe.known(without) for probe in self.probes]
        rows = estimate._data
        results = _decisions(self.probes, known, sizes, len(rows), in_detail=without is None)
        return gathered(estimate._table, rows, self.tests, results)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A pickled estimate carries neither models nor features."""
        return type(None), ()


def _decisions(
    probes: Sequence[Probe], known: list[Known], sizes: list[Array], volume: int, in_detail: bool
) -> Sequence[Columns]:
    classifiers = [probe.lens.classifier for probe in probes]
    if all(isinstance(classifier, CalibratedClassifier) for classifier in classifiers):
        batches = [
            Batch(classifier._rule, *own, size)
            for classifier, own, size in zip(classifiers, known, sizes, strict=True)
        ]
        return decided_together(batches, classifiers[0]._limits, volume, in_detail)
    return [{"prediction": _predictions(*pair)} for pair in zip(classifiers, known, strict=True)]


def _predictions(classifier: BaseEstimator, known: Known) -> Array:
    if isinstance(classifier, CostClassifier):
        return classifier.actions_[classifier._decided(*known).actions]
    return classifier.classes_[known.log_proba.argmax(axis=1)]
