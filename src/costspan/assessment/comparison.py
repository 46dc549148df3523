"""Methods side by side, on the same splits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from costspan.arrays import Array, Split, is_sparse
from costspan.assessment.sample import Sample
from costspan.costs import Costs, CostSpan
from costspan.estimators.methods import METHODS, make_method
from costspan.evaluation import significance
from costspan.evaluation.profile import Confusion
from costspan.evaluation.significance import Tally
from costspan.exceptions import InputError, hushed
from costspan.runtime.parallel import on_workers
from costspan.runtime.progress import progress
from costspan.validation import check_count, reweight

CENTRE = 2  # The middle one of the five quarter points.


@dataclass(frozen=True)
class Comparison:
    """Test costs per row, for each method an array of shape (n_splits, 5), and tests on them.

    ``overlap`` is test rows over training rows, by which the t-tests are corrected. At 0 they are
    the plain paired tests of Liu and Zhou.
    """

    costs: dict[str, Array]
    points: list[Costs]
    overlap: float
    scheme: str = ""

    def p_value(self, first: str, second: str, point: int = CENTRE) -> float:
        return significance.paired_t_test(*self._pair(first, second, point), self.overlap)

    def verdict(self, first: str, second: str, point: int = CENTRE) -> int:
        """1 if ``first`` is significantly cheaper, -1 if dearer, and 0 otherwise."""
        return significance.verdict(*self._pair(first, second, point), self.overlap)

    def tally(self, first: str, second: str) -> Tally:
        """The verdicts at the five points."""
        return Tally.of(self.verdict(first, second, point) for point in range(len(self.points)))

    def split_tally(self, first: str, second: str, point: int = CENTRE) -> Tally:
        """On how many splits ``first`` is cheaper, equal and dearer."""
        own, other = self._pair(first, second, point)
        return Tally.of(np.where(np.isclose(own, other, rtol=1e-12, atol=0), 0, other - own))

    def significantly_best(self, point: int = CENTRE) -> list[str]:
        at_point = {name: costs[:, point] for name, costs in self.costs.items()}
        return significance.significantly_best(at_point, self.overlap)

    @property
    def ranking(self) -> list[str]:
        """The methods, cheapest first at the middle point."""
        return sorted(self.costs, key=lambda name: self.costs[name][:, CENTRE].mean())

    def _pair(self, first: str, second: str, point: int) -> tuple[Array, Array]:
        return self.costs[first][:, point], self.costs[second][:, point]

    def as_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON. Tests and counts are at the middle point unless named."""
        best = [self.significantly_best(point) for point in range(len(self.points))]
        return {
            "scheme": self.scheme,
            "test": "corrected resampled t-test" if self.overlap else "paired t-test",
            "points": [{"fn_cost": point.fn, "fp_cost": point.fp} for point in self.points],
            "methods": {
                name: {
                    "cost": float(self.costs[name][:, CENTRE].mean()),
                    "cost_by_point": self.costs[name].mean(axis=0).tolist(),
                    "cost_by_split": self.costs[name][:, CENTRE].tolist(),
                    "significantly_best": sum(name in names for names in best),
                    "against": {o: self._against(name, o) for o in self.ranking if o != name},
                }
                for name in self.ranking
            },
        }

    def _against(self, first: str, second: str) -> dict[str, Any]:
        by_split = self.split_tally(first, second)
        return {
            "p_value": self.p_value(first, second),
            "by_point": self.tally(first, second)._asdict(),
            "by_split": by_split._asdict(),
            "sign_test": by_split.sign_test,
        }


def compare(
    methods: Mapping[str, Any] | Iterable[Any] | None,
    X: Any,
    y: Any,
    *,
    fn_cost: Any = 1.0,
    fp_cost: Any = 1.0,
    tp_cost: float = 0.0,
    tn_cost: float = 0.0,
    criterion: str = "expected",
    pos_label: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    prevalence: float | None = None,
    n_splits: int = 10,
    cv: Any = None,
    preprocessor: Any = None,
    corrected: bool = True,
    n_jobs: int | None = None,
    random_state: int = 0,
    verbose: int = 0,
) -> Comparison:
    """Test methods on the same 2:1 hold-outs, beside a cost-blind SVM and the constant rules.

    Parameters
    ----------
    methods : list or dict of names and estimators, or None for all of ours
        A name (``"auto"``, ``"cisvm"``, ``"cssvm"``, ``"codis"``, ``"path"``) is built for the
        costs given here. An estimator is used as it is.
    n_splits : int, default=10
    cv : splitter or list of splits, optional
        Replaces the hold-outs.
    preprocessor : transformer, default: standardisation
        Goes before the named methods and the cost-blind SVM.
    corrected : bool, default=True
        Whether the t-tests allow for splits that share rows.

    The other parameters are those of :func:`costspan.estimate_cost`.
    """
    costs = {"fn_cost": fn_cost, "fp_cost": fp_cost, "tp_cost": tp_cost, "tn_cost": tn_cost}
    points = CostSpan(**costs).quarter_points()
    sample = Sample.of(X, y, pos_label, sample_weight, groups, time, prevalence)
    first = StandardScaler(with_mean=not is_sparse(X)) if preprocessor is None else preprocessor
    shared = {"pos_label": sample.target.pos_label, "random_state": random_state, "n_jobs": n_jobs}
    estimators = {
        name: make_pipeline(first, make_method(method, **costs, **shared, criterion=criterion))
        if isinstance(method, str)
        else method
        for name, method in _named(METHODS.keys() if methods is None else methods).items()
    }
    estimators.setdefault("svm", make_pipeline(first, make_method("cssvm", **shared)))

    splits, scheme = _hold_outs(sample, cv, check_count(n_splits, "n_splits", 2), random_state)
    tasks = [(estimator, split) for estimator in estimators.values() for split in splits]
    with progress("Comparing", len(tasks), verbose) as advance, hushed():
        flags = iter(on_workers(partial(_flags, sample), tasks, n_jobs, advance))
    decided = {name: [next(flags) for _ in splits] for name in estimators}
    for name, value in (("flag-all", True), ("flag-none", False)):
        decided[name] = [np.full(len(test), value) for _, test in splits]

    def test_costs(rows: Array, flagged: Array) -> list[float]:
        positive = sample.target.positive[rows]
        outcomes = Confusion.of(
            positive, flagged, reweight(positive, sample.target.weight[rows], prevalence)
        )
        return [outcomes.total(point) / len(rows) for point in points]

    table = {
        name: np.array([test_costs(test, f) for (_, test), f in zip(splits, flagged, strict=True)])
        for name, flagged in decided.items()
    }
    overlap = float(np.mean([len(test) / len(train) for train, test in splits]))
    return Comparison(table, points, overlap if corrected else 0.0, scheme)


def _flags(sample: Sample, task: tuple[Any, Split]) -> Array:
    return sample.decide(*task)[0]


def _named(methods: Mapping[str, Any] | Iterable[Any]) -> dict[str, Any]:
    if isinstance(methods, Mapping):
        return dict(methods)
    return {method if isinstance(method, str) else repr(method): method for method in methods}


def _hold_outs(sample: Sample, cv: Any, count: int, seed: int) -> tuple[list[Split], str]:
    if cv is not None:
        splits, kind = sample.splits(cv, seed), "given splits"
    elif sample.time is not None:
        splits, kind = sample.splits(count, seed), "later periods"
    else:
        splits = [split for k in range(count) for split in sample.splits(3, seed + k)[:1]]
        kind = "hold-outs of one row in 3"
    splits = [split for split in splits if np.ptp(sample.target.signs[split[1]])]
    if len(splits) < 2:
        raise InputError(
            "Methods cannot be compared: fewer than two splits test both classes. "
            "Add rows of the rarer class."
        )
    return splits, f"{len(splits)} {kind}" + (
        "" if sample.groups is None else ", groups kept together"
    )
