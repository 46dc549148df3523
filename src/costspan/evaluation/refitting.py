"""Training an estimator on one part of the rows and deciding on another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from costspan.arrays import Array
from costspan.estimators.base import CostClassifier
from costspan.estimators.pipeline import reach_classifier
from costspan.evaluation.deciding import Scored, scored, settled
from costspan.evaluation.probes import Probe
from costspan.exceptions import by_interface, notify, without_notices
from costspan.model_selection.duplicates import mark_duplicates, row_hashes
from costspan.model_selection.fitting import (
    fit_clone,
    needs_weights,
    reraise_as_input_error,
    split_rows,
    why_weights_are_lost,
)
from costspan.model_selection.held_out import Columns
from costspan.model_selection.meta_estimators import flat_steps, is_search, is_vote_or_stack, parts
from costspan.model_selection.prevalence import Prevalence, class_shares
from costspan.model_selection.rows import Rows
from costspan.model_selection.splits import Split, tested_rows
from costspan.preprocessing.column_sampler import to_comparable
from costspan.preprocessing.encoder import TableEncoder

_FEW_GROUPS = 10


def can_be_priced(rows: Rows, tested: Array, prevalence: Prevalence | None) -> bool:
    """Whether the tested rows hold enough of the classes: all, if each has a share to follow."""
    counted = np.intersect1d(tested, rows.weighted)
    if prevalence is None:
        return rows.has_both_classes(counted)
    class_shares(prevalence, rows.classes, rows.pos_label)  # Refuses wrong shares before training.
    return rows.has_every_class(counted)


class Tested(NamedTuple):
    scored: Scored
    probe: Probe | None


def score_held_out(
    rows: Rows,
    prevalence: Prevalence | None,
    estimator: BaseEstimator,
    split: Split,
    probed: Array | None = None,
) -> Tested:
    """With a probe for those of the split's test rows that are among ``probed``."""
    train, test = split_rows(estimator, rows, split)
    with without_notices():
        model = fit_clone(estimator, train, prevalence)
        with reraise_as_input_error(model):
            found = scored(*reach_classifier(model, test.X), rows.pos_label)
    if probed is None:
        return Tested(found, None)
    return Tested(found, Probe.of(model, test.X, np.flatnonzero(np.isin(split.test, probed))))


def decide_held_out(
    rows: Rows, prevalence: Prevalence | None, splits: Sequence[Split], parts: Sequence[Scored]
) -> list[Columns]:
    """From each split's :func:`score_held_out`."""
    tested = rows.with_features(None).take(tested_rows(splits))
    return settled(parts, tested.sizes_at(prevalence), len(rows))


def warn_if_weights_are_lost(
    estimator: BaseEstimator, rows: Rows, prevalence: Prevalence | None
) -> None:
    if needs_weights(estimator, rows, prevalence) and (obstacle := why_weights_are_lost(estimator)):
        notify(f"{obstacle}, so weights and prevalence reach only the score, and not its training.")


def warn_if_few_groups(tested: Rows) -> None:
    if tested.groups is not None and (count := len(np.unique(tested.groups))) < _FEW_GROUPS:
        remedy = by_interface(
            python="leave groups= out and call the estimate's by",
            command_line="use --by in place of --group",
        )
        notify(
            f"The intervals count each group as one independent unit, and so few groups ({count}) "
            f"say little about new ones. To see the results for each of them, {remedy}."
        )


def with_column_types(
    estimator: BaseEstimator, rows: Rows
) -> tuple[BaseEstimator, TableEncoder | None]:
    """A clone that reads columns as a fit on all rows would, and that fit's encoder if it has one.

    Left to itself, a fold might keep a row counter that it sees only part of, or lack the gap that
    calls for encoding. Types do not depend on the labels, so settling them first leaks nothing.
    """
    model, found = clone(estimator), None
    for reader in _readers(model):
        if isinstance(reader, TableEncoder):
            encoder = reader
        elif (own := reader._encoder_for(rows.X)) is not None:
            encoder = reader.encoder = own
        else:
            continue
        found = clone(encoder).fit(rows.X, rows.codes)
        encoder.set_params(types=found.types_)
    return model, found


def find_duplicates(rows: Rows, encoder: TableEncoder | None) -> Rows:
    """A fitted ``encoder`` leaves out identifiers, in which a copy may differ from its original."""
    with without_notices():
        cells = to_comparable(rows.X if encoder is None else encoder._reread(rows.X))
    return mark_duplicates(rows, cells, row_hashes(cells))


def _readers(model: BaseEstimator) -> list[TableEncoder | CostClassifier]:
    """Our own estimators that get the user's X as it is."""
    if isinstance(model, TableEncoder):
        return [model]
    if isinstance(model, CostClassifier) and (model.encoder or not model._wraps_estimator):
        return [model]
    passes_X_on = isinstance(model, CostClassifier) or is_vote_or_stack(model)
    if isinstance(model, Pipeline):
        inside = flat_steps(model)[:1]
    else:
        inside = parts(model) if passes_X_on or is_search(model) else []
    return [reader for part in inside for reader in _readers(part)]
