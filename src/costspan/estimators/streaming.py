"""Deciding for a file that comes in batches, as if its rows had come in one call."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from sklearn.base import BaseEstimator

from costspan.estimators.calibrated import CalibratedClassifier
from costspan.estimators.pipeline import lens_of, reach_classifier
from costspan.inspection.cases import DisplayRows
from costspan.inspection.reasons import Decided
from costspan.io.output import Spool, scratch_folder
from costspan.model_selection.meta_estimators import last_step
from costspan.policy.allocation import Batch, allot
from costspan.policy.rule import for_users
from costspan.preprocessing.frames import Frame, Input, result_table

Extra = TypeVar("Extra")


def decide_in_batches(
    model: BaseEstimator, batches: Iterable[tuple[Input, Extra]], reasons: int = 0
) -> Iterator[tuple[Frame, Extra]]:
    """The table of ``decide`` for each batch, beside whatever came with it.

    Under a capacity that is a count, no row can be decided until the last has been scored.
    """
    classifier = last_step(model)
    if not isinstance(classifier, CalibratedClassifier) or classifier._limits.count is None:
        yield from ((model.decide(X, reasons), extra) for X, extra in batches)
        return
    table, limits, lens = classifier._table_, classifier._limits, lens_of(model)
    with scratch_folder() as folder:
        scored = Spool[Batch](folder / "scored")
        waiting = Spool[tuple[DisplayRows | None, Extra]](folder / "waiting")
        for X, extra in batches:
            _, features = reach_classifier(model, X)
            scored.append(classifier._batch(*classifier._read(features)))
            waiting.append((lens.cases(X) if reasons else None, extra))
        placed = allot(scored, limits, classifier._limits.count, in_detail=True)
        for batch, (cases, extra) in zip(placed, waiting, strict=True):
            columns = for_users(table, batch.decide(in_detail=True))
            if cases is not None:
                columns |= classifier._reasons_for(lens, cases, Decided.of(batch), reasons)
            yield result_table(columns, None, table.actions), extra
