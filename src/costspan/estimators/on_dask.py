"""Decide for a Dask DataFrame, with limits that hold over the whole table.

If rows neither compete nor are drawn into a control group, each partition is decided by itself,
once it is asked for. Otherwise all are scored at once. Their scores stay on the workers, and the
allocator makes the same passes over them as it does over the batches of a file.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from operator import itemgetter, methodcaller
from typing import TYPE_CHECKING, Any

from narwhals.dependencies import is_dask_dataframe

from costspan.estimators.fitted_model import FittedModel
from costspan.exceptions import Audience, CostSpanWarning, InputError, addressing, notify
from costspan.inspection.display_rows import DisplayRows
from costspan.inspection.reasons import ReasonRequest
from costspan.policy.base import ControlRows, ScoredRows
from costspan.policy.control import ControlGroup
from costspan.policy.periods import Periods
from costspan.policy.sharing import Competition, StoredRows
from costspan.policy.watching import UsageWatch
from costspan.runtime.partitions import Partitions

if TYPE_CHECKING:  # Both are optional.
    import dask.dataframe as dd
    import pandas as pd


def decide_anywhere(
    model: FittedModel, X: Any, reasons: ReasonRequest | None, control: ControlGroup | None
) -> Any:
    """Return the table of decisions, for rows in memory or in a Dask DataFrame."""
    if is_dask_dataframe(X):
        return _decide_on_dask(model, X, reasons, control)
    return model.decide(X, reasons, control)


def _decide_on_dask(
    model: FittedModel,
    X: "dd.DataFrame",
    reasons: ReasonRequest | None,
    control: ControlGroup | None,
) -> "dd.DataFrame":
    import dask
    import dask.dataframe as dd
    import pandas as pd
    from dask.dataframe.utils import make_meta

    from costspan.runtime.dask_partitions import DaskPartitions

    no_rows = pd.DataFrame(model.decide(make_meta(X), reasons, control))
    # A column of text has the same type in every partition, even where all its cells are missing.
    types = {name: "string" if own.kind == "O" else own for name, own in no_rows.dtypes.items()}
    sent, meta = dask.delayed(model, traverse=False), no_rows.astype(types)
    if control is None and not model.policy.needs_all_rows:
        return X.map_partitions(partial(_decide, reasons, types), sent, meta=meta)
    X = X.optimize()  # That may join partitions, so it comes before their divisions are read.
    score, parts = dask.delayed(partial(_score, reasons), nout=3), X.to_delayed()
    kept = dask.persist(*(task for k, part in enumerate(parts) for task in score(part, sent, k)))
    stored, shown, indices = (DaskPartitions[Any].from_tasks(kept[k::3]) for k in range(3))
    rows = _allocated(model, stored, control)
    _report_repeated_index(indices)
    models = DaskPartitions[FittedModel].from_tasks([sent] * len(parts))
    to_table = partial(FittedModel.to_table, reasons=reasons, control=control)
    tables = models.map(to_table, rows, shown, indices).map(methodcaller("astype", types))
    return dd.from_delayed(tables.to_tasks(), meta, X.divisions, verify_meta=False)


def _allocated(
    model: FittedModel, stored: Partitions[StoredRows], control: ControlGroup | None
) -> Partitions[ScoredRows]:
    """Draw any control group, share out the limits, and give the notices of how those fit."""
    policy = (control or model).policy
    rows = stored.map(partial(StoredRows.to_rows, policy=policy))
    count = sum(rows.map(len))  # Any error in scoring is raised here.
    if control is not None:
        rows = rows.map(_with_control, rows.scan(_draw, control)[0])
    if policy.needs_all_rows:
        competition = Competition(rows, Periods())
        competition.report()
        rows = competition.share_out(in_detail=True)
    if UsageWatch.has_work(policy, count):
        rows.scan(_watch, UsageWatch(policy))[1].report()
    return rows


def _report_repeated_index(indices: "Partitions[pd.Index]") -> None:
    """Give a notice if Dask, which would match the decisions with X by the index, cannot."""
    firsts = [label for own in indices.map(itemgetter(slice(1))) for label in own]
    if len(set(firsts)) < len(firsts):
        notify(
            "X's index starts again in each partition, so assign or join would give the decisions "
            "to the wrong rows. To match them, make a column of IDs the index before deciding, as "
            "with read_parquet(path, index='id')."
        )


def _decide(
    reasons: ReasonRequest | None,
    types: Mapping[str, object],
    X: "pd.DataFrame",
    model: FittedModel,
    partition_info: Mapping[str, int],
) -> "pd.DataFrame":
    with _in_partition(partition_info["number"]):
        table: Any = model.decide(X, reasons, None)
    return table.astype(types)


def _score(
    reasons: ReasonRequest | None, X: "pd.DataFrame", model: FittedModel, number: int
) -> tuple[StoredRows, DisplayRows | None, "pd.Index"]:
    with _in_partition(number):
        rows, shown = model.score_batch(X, reasons, None)
    return StoredRows.from_rows(rows), shown, X.index


def _draw(control: ControlGroup, rows: ScoredRows) -> ControlRows | None:
    return control.draw(rows).control


def _with_control(rows: ScoredRows, control: ControlRows | None) -> ScoredRows:
    return replace(rows, control=control)


def _watch(watch: UsageWatch, rows: ScoredRows) -> None:
    watch.add(rows)


@contextmanager
def _in_partition(number: int) -> Iterator[None]:
    """Name the partition in an error, and pass any notices on from a worker to the user."""
    notices: list[str] = []
    try:
        with addressing(Audience(record=notices)):
            yield
    except InputError as error:
        raise type(error)(f"Partition {number} of X cannot be decided. {error}") from None
    for notice in notices:
        with suppress(ImportError, ValueError):  # On no worker, the user has had it already.
            from distributed import get_worker, warn

            get_worker()
            warn(f"In partition {number} of X: {notice}", CostSpanWarning)
