"""Deciding for a file that comes in batches, as if its rows had come in one call."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from sklearn.base import BaseEstimator

from costspan.decision.allotment import Batch, allot
from costspan.decision.rule import for_users
from costspan.estimators.calibrated import CalibratedClassifier
from costspan.estimators.pipeline import reach_classifier
from costspan.io.frames import Frame, Input, result_table
from costspan.io.output import scratch_folder
from costspan.io.spool import Spool
from costspan.rows.nesting import last_step

Extra = TypeVar("Extra")


def decide_in_batches(
    model: BaseEstimator, batches: Iterable[tuple[Input, Extra]]
) -> Iterator[tuple[Frame, Extra]]:
    """The table of ``decide`` for each batch, beside whatever came with it.

    Under a capacity that is a count, no row can be decided until the last has been scored.
    """
    classifier = last_step(model)
    if not isinstance(classifier, CalibratedClassifier) or classifier._limits.count is None:
        yield from ((model.decide(X), extra) for X, extra in batches)
        return
    table, limits = classifier._table_, classifier._limits
    with scratch_folder() as folder:
        scored, extras = Spool[Batch](folder / "scored"), Spool[Extra](folder / "extras")
        for X, extra in batches:
            _, features = reach_classifier(model, X)
            scored.append(classifier._batch(*classifier._read(features)))
            extras.append(extra)
        decisions = allot(scored, limits, classifier._limits.count, in_detail=True)
        for decided, extra in zip(decisions, extras, strict=True):
            yield result_table(for_users(table, decided), None, table.actions), extra
