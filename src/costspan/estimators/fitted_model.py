"""The normal form of a fitted model: preprocessing, then probabilities, then a policy.

A classifier, a pipeline, a search and a loaded model all come to the same ``FittedModel``.
Deciding, streaming, explaining and monitoring are written once, here, for that form.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from costspan.arrays import Array, Features, Label, Matrix, Seed, Values
from costspan.estimators.preprocessing import Preprocessing
from costspan.exceptions import InputError, by_interface, listing, notify, without_notices
from costspan.inspection.display_rows import DisplayRows
from costspan.inspection.reasons import ReasonNames, ReasonRequest, Reasons
from costspan.inspection.shapley import Shapley, log_odds_for
from costspan.io.cost_columns import check_unchanged, name_row, read_cost_columns
from costspan.io.output import Spool, scratch_folder
from costspan.model_selection.duplicates import TrainingFingerprint
from costspan.model_selection.held_out import Columns, concatenate_columns
from costspan.model_selection.meta_estimators import fitted_steps
from costspan.model_selection.rows import check_per_row
from costspan.monitoring.drift import DriftCounter
from costspan.monitoring.grouping import Grouping
from costspan.monitoring.result import Monitoring, compare_with_training
from costspan.policy.base import Policy, ScoredRows
from costspan.policy.control import ControlGroup
from costspan.policy.periods import Periods
from costspan.policy.sharing import Competition, StoredRows
from costspan.policy.watching import UsageWatch
from costspan.preprocessing import frames
from costspan.preprocessing.cells.reading import Cells
from costspan.preprocessing.cells.text import find_column
from costspan.preprocessing.column_reader import ColumnReader
from costspan.preprocessing.column_sampler import to_comparable
from costspan.preprocessing.encoder import reader_for, reread_typed
from costspan.preprocessing.typed_columns import TypedColumns
from costspan.runtime.partitions import LocalPartitions
from costspan.runtime.size_limits import check_memory
from costspan.validation import check_count, check_weights, warn_if_reordered
from costspan.wording import Wording

if TYPE_CHECKING:
    import pandas as pd

BASELINE = "baseline"
Extra = TypeVar("Extra")


@dataclass(frozen=True)
class FittedModel:
    """Any fitted model. The methods that score rows need it to end in a costspan classifier."""

    preprocessing: Preprocessing
    metadata: Mapping[str, Any]
    """What ``costspan fit`` noted of the training file. It is empty for a model from Python."""

    @classmethod
    def from_estimator(cls, model: BaseEstimator) -> Self:
        """Take apart a fitted classifier, or any pipelines, searches and freezing around one."""
        *steps, classifier = fitted_steps(model)
        if not hasattr(classifier, "classes_"):  # scikit-learn's check takes as long as a row does.
            check_is_fitted(classifier)
        return cls(Preprocessing(steps, classifier), getattr(model, "metadata_", {}))

    @property
    def classifier(self) -> BaseEstimator:
        return self.preprocessing.classifier

    @property
    def has_policy(self) -> bool:
        """Whether the classifier is one of costspan's."""
        return isinstance(getattr(self.classifier, "policy_", None), Policy)

    @property
    def policy(self) -> Policy:
        return self.classifier.policy_

    @property
    def reader(self) -> ColumnReader | None:
        """What reads the columns of the user's X as training did, if the model has that."""
        if self.has_policy and not self.preprocessing.steps:
            return self.policy.reader
        encoder = self.preprocessing.input_encoder
        return encoder and reader_for(encoder)

    @property
    def fingerprint(self) -> TrainingFingerprint | None:
        """What recognises the training rows, if the model has that."""
        return self.classifier.fingerprint_ if self.has_policy else None

    def comparable_cells(self, transformed: frames.Input) -> Matrix:
        """Return what :meth:`transform` gives in the form in which training hashed its rows."""
        if not self.has_policy:
            return to_comparable(transformed)
        with without_notices():
            if encoder := self.classifier.encoder_:
                return to_comparable(reread_typed(encoder, transformed))
            return to_comparable(self.preprocessing.read_features(transformed))

    def log_proba(self, features: Any) -> Array:
        """Score the classifier's own features. The result is as ``ScoredRows.log_proba``."""
        return self.classifier._log_proba(features)  # noqa: SLF001

    def transform(self, X: frames.Input) -> Any:
        """Pass X through the steps before the classifier, which must keep the formulas' columns."""
        if not self.preprocessing.steps:
            return X
        transformed = self.preprocessing.transform(X)
        if self.has_policy:
            check_unchanged(self.policy.named_columns, X, transformed)
        return transformed

    def score(self, X: frames.Input) -> ScoredRows:
        """Score the user's rows, and read the columns that the formulas name."""
        return self.score_transformed(self.transform(frames.collected(X)))

    def score_transformed(
        self, transformed: frames.Input, where: Callable[[int], str] | None = None
    ) -> ScoredRows:
        """Do what :meth:`score` does, for rows that have been through :meth:`transform`.

        ``where`` names a row for an error, if they are only some of the user's rows.
        """
        columns = self.read_cost_columns(transformed)
        log_proba = self.log_proba(self.preprocessing.read_features(transformed))
        rows = ScoredRows.from_policy(self.policy, log_proba, columns)
        return rows.check(where or partial(name_row, transformed)) if self.policy.limits else rows

    def read_cost_columns(self, transformed: frames.Input) -> Columns:
        """Read the columns that the formulas name, from what :meth:`transform` gives."""
        return read_cost_columns(self.policy.named_columns, transformed, self.policy.reader)

    def request_reasons(
        self, count: int, rather_than: Label | None, names: ReasonNames | None
    ) -> ReasonRequest | None:
        """Check the arguments that ask for reasons. Return None if they ask for none."""
        if not check_count(count, "reasons", least=0) and rather_than is None and names is None:
            return None
        self.preprocessing.reference_profile  # noqa: B018 (It refuses a model that has no columns.)
        columns = self.preprocessing.all_names
        return ReasonRequest.from_arguments(count, rather_than, names, self.policy, columns)

    def control_group(self, chance: float | None, random_state: Seed) -> ControlGroup | None:
        """Check the arguments that ask for a control group. Return None if they ask for none."""
        if chance is None or chance == 0:
            return None
        return ControlGroup(self.policy, self.classifier.observed_under, chance, random_state)

    def allocated(self, scored: ScoredRows, in_detail: bool = False) -> ScoredRows:
        """Share the limits out among the rows of one call, with notices of how those fit them."""
        rows = scored.allocated(in_detail)
        if self.policy.limits and UsageWatch.has_work(self.policy, len(rows)):
            UsageWatch(self.policy).add(rows).report()
        return rows

    def decide(
        self, X: frames.Input, reasons: ReasonRequest | None, control: ControlGroup | None
    ) -> frames.Frame:
        """Return the table of decisions, with any reasons and any control group."""
        scored, shown = self.score_batch(X, reasons, control)
        rows = self.allocated(scored, in_detail=True)
        return self.to_table(rows, shown, frames.index_of(X), reasons, control)

    def decide_in_batches(
        self,
        batches: Iterable[tuple[frames.Input, Extra]],
        reasons: ReasonRequest | None = None,
        control: ControlGroup | None = None,
    ) -> Iterator[tuple[frames.Frame, Extra]]:
        """Yield the table of decisions for each batch, beside whatever came with the batch.

        The decisions are those that all the rows would get in one call. If rows compete, the scored
        batches wait on disk until the last has been read.
        """
        watch = UsageWatch(self.policy)
        with closing(self._allocated_batches(batches, reasons, control)) as allocated:
            for rows, shown, extra in allocated:
                watch.add(rows)
                yield self.to_table(rows, shown, None, reasons, control), extra
        watch.report()

    def _allocated_batches(
        self,
        batches: Iterable[tuple[frames.Input, Extra]],
        reasons: ReasonRequest | None,
        control: ControlGroup | None,
    ) -> Generator[tuple[ScoredRows, DisplayRows | None, Extra], None, None]:
        def scored() -> Iterator[tuple[ScoredRows, DisplayRows | None, Extra]]:
            for X, extra in batches:
                yield *self.score_batch(X, reasons, control), extra

        if not self.policy.needs_all_rows:
            for rows, shown, extra in scored():
                if control is not None:
                    control.count(rows, rows.actions)
                yield rows, shown, extra
            return
        with scratch_folder() as folder:
            spooled = Spool[StoredRows](folder)
            waiting = Spool[tuple[DisplayRows | None, Extra]](folder)
            for rows, shown, extra in scored():
                spooled.append(StoredRows.from_rows(rows))
                waiting.append((shown, extra))
            stored = LocalPartitions(spooled.__iter__, store=partial(Spool, folder))
            to_rows = partial(StoredRows.to_rows, policy=(control or self).policy)
            competition = Competition(stored.map(to_rows), Periods())
            competition.report()
            otherwise = iter(competition.actions_without_control() if control else ())
            for rows, own in zip(competition.share_out(in_detail=True), waiting, strict=True):
                if control is not None:
                    control.count(rows, next(otherwise))
                yield rows, *own

    def explain(self, X: frames.Input, label: Label | None) -> frames.Frame:
        """Return what each column adds to each row's log odds of ``label``."""
        X, preprocessing, shapley = frames.collected(X), self.preprocessing, self._shapley()
        favoured = self.classifier.classes_ == self._label_to_explain(label)
        preprocessing.read_features(preprocessing.transform(X))  # For its errors and notices.
        shown, names = preprocessing.display_rows(X), preprocessing.names
        check_memory(8 * len(shown) * len(names), f"The contributions of {len(shown):,} rows")
        found = shapley.contributions(shown.columns, log_odds_for(favoured))
        columns = dict.fromkeys(preprocessing.all_names, np.zeros(len(shown)))
        columns |= dict(zip(names, found.columns.T, strict=True))
        named = {name + "_input" * (name == BASELINE): own for name, own in columns.items()}
        return frames.result_table(named | {BASELINE: found.baseline}, frames.index_of(X))

    def monitor(
        self, batches: Iterable[tuple[frames.Input, Values | None, Values | None]]
    ) -> Monitoring:
        """Compare batches of unlabelled rows with training. Each has its weights and its groups."""
        profile = self.preprocessing.reference_profile
        drift = DriftCounter(profile, self.preprocessing.headings)
        parts, weights, groups, refusal, is_weighted, is_pandas = [], [], [], None, False, False
        for X, given_weight, given_groups in batches:
            warn_if_reordered(X=X, sample_weight=given_weight, groups=given_groups)
            weight = (
                saved_weight(self.metadata, X, self.reader)
                if given_weight is None
                else given_weight
            )
            drift.add(shown := self.preprocessing.display_rows(X))
            weights.append(check_weights(weight, len(shown)))
            if (checked := check_per_row(given_groups, len(shown), "groups")) is not None:
                groups.append(checked)
            is_weighted |= weight is not None
            is_pandas = frames.index_of(X) is not None
            try:  # A file's notices wait until its reader reports them. Others are not wanted.
                with nullcontext() if isinstance(X, Cells) else without_notices():
                    parts.append(self.score(X))
            except InputError as error:  # The columns can still be compared.
                refusal = refusal or error
        if not sum(map(len, weights)):
            raise InputError("X has no rows. Give at least one.")
        rows = None
        if refusal is None:
            columns = concatenate_columns([part.columns for part in parts])
            log_proba = np.vstack([part.log_proba for part in parts])
            rows = ScoredRows.from_policy(self.policy, log_proba, columns)
        else:
            notify(f"The model cannot decide these rows, so only columns are compared. {refusal}")
        joined, count = np.concatenate(groups) if groups else None, sum(map(len, weights))
        return compare_with_training(
            self.policy,
            drift,
            Grouping.from_groups(joined, count, self.classifier.group_size_),
            rows,
            np.concatenate(weights),
            is_weighted,
            self.metadata.get("prevalence"),
            saved_wording(self.metadata),
            is_pandas,
        )

    def score_batch(
        self, X: frames.Input, reasons: ReasonRequest | None, control: ControlGroup | None
    ) -> tuple[ScoredRows, DisplayRows | None]:
        """Score X, which may be empty, and draw any control group. Keep its cells for reasons."""
        rows = ScoredRows.without_rows(self.policy) if frames.has_no_rows(X) else self.score(X)
        shown = self.preprocessing.display_rows(X) if reasons and len(rows) else None
        return rows if control is None else control.draw(rows), shown

    def to_table(
        self,
        rows: ScoredRows,
        shown: DisplayRows | None,
        index: "pd.Index | None",
        reasons: ReasonRequest | None,
        control: ControlGroup | None,
    ) -> frames.Frame:
        """Return the table of decisions for a scored batch, whose limits have been shared out."""
        columns = rows.to_columns()
        if reasons is not None:
            columns |= self._reasons(rows, reasons).columns(shown)
        if control is not None:
            columns = control.apply(rows, columns)
        return frames.result_table(columns, index, self.policy.table.actions)

    def _reasons(self, rows: ScoredRows, request: ReasonRequest) -> Reasons:
        names, profile = self.preprocessing.names, self.preprocessing.reference_profile
        numbers = [names[j] for j in profile.columns[~profile.is_category]]
        shapley = replace(self._shapley(), background=self._background_for_reasons())
        return Reasons(request, names, numbers, rows, shapley)

    def _background_for_reasons(self) -> Features | None:
        """Return the background, with medians in place of a monotone column's missing values.

        ``monotone`` promises nothing about those, so beside one of them even the most favourable
        number could count against a row.
        """
        background, names = self.preprocessing.background, self.preprocessing.names
        if isinstance(background, TypedColumns):
            given = list(getattr(self.classifier, "feature_names_in_", names))
            medians = self.preprocessing.reference_profile.usual[:, 1]
            for key, direction in (getattr(self.classifier, "monotone", None) or {}).items():
                is_position = isinstance(key, Integral) and int(key) < len(given)
                name = find_column(given[key] if is_position else str(key), names)
                if direction and name:
                    cells = background.values[:, (index := names.index(name))]
                    cells[np.isnan(cells)] = medians[index]
        return background

    def _shapley(self) -> Shapley:
        def log_proba(columns: Features) -> Array:
            return self.log_proba(self.preprocessing.features_from_columns(columns))

        return Shapley(log_proba, self.preprocessing.background)

    def _label_to_explain(self, label: Label | None) -> Label:
        labels = self.classifier.classes_.tolist()
        if (column := self.policy.table.class_column(label)) is None:
            raise InputError(
                f"label={label!r} names no class whose log odds could be explained. Choose from "
                f"{listing(labels)}."
            )
        return labels[column]


def saved_weight(
    metadata: Mapping[str, Any], X: frames.Input | None, reader: ColumnReader | None
) -> Array | None:
    """Read from X the column that ``costspan fit --weight`` named, if it named one."""
    column = metadata.get("weight")
    if not column or X is None:
        return None
    if find_column(column, frames.column_names(X)) is None:
        otherwise = by_interface(python=", or pass sample_weight=1 to do without", command_line="")
        raise InputError(
            f"The model multiplies each row's costs by the column {column!r}, which is missing. "
            f"Add that column{otherwise}."
        )
    return (reader or ColumnReader({})).amounts(X, [column])[:, 0]


def saved_wording(metadata: Mapping[str, Any]) -> Wording:
    """Return the unit and the names for rows and classes that ``costspan fit`` was given."""
    return Wording(metadata.get("unit"), metadata.get("row_name"), metadata.get("label_names", {}))


def forget_saved_costs(model: BaseEstimator) -> None:
    """Drop what ``costspan fit`` noted of the costs and the estimate, from a copy with others."""
    if metadata := vars(model).get("metadata_"):
        stale = ("costs", "limits", "verdict", "cost", "cost_ci")
        model.metadata_ = {key: value for key, value in metadata.items() if key not in stale}
