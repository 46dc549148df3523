"""The estimate that the user gets: its figures, its rows and its report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from sklearn.base import BaseEstimator

from costspan.io.encoder import TableEncoder
from costspan.io.frames import Frame, index_of, result_table
from costspan.io.output import check_outputs
from costspan.metrics.estimate import HeldOutCosts
from costspan.rows import Rows

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Origin:
    """What an estimate remembers of the data, for its table and its report."""

    facts: Sequence[str]
    features: Sequence[str] = ()
    ignored: Mapping[str, str] = field(default_factory=dict)
    index: "pd.Index | None" = None

    @classmethod
    def of(cls, rows: Rows, reader: BaseEstimator | None = None) -> "Origin":
        """``reader`` is the fitted step that read X, if there is one."""
        facts = [f"{rows.census}."]
        encoder = getattr(reader, "encoder_", reader)
        if isinstance(encoder, TableEncoder):
            return cls(facts, encoder.features_, encoder.ignored_, index_of(rows.X))
        return cls(facts, index=index_of(rows.X))


@dataclass(frozen=True, repr=False)
class Estimate(HeldOutCosts):
    """What a model's decisions cost on held-out rows.

    Attributes
    ----------
    low, central, high : CostEstimate
        At the centre, and at the corners where the decisions cost least and most: ``cost`` per row
        with its 95% ``ci``, and the saving against the best constant rule.
    beats_constant : bool
        Whether the central saving is more than chance would explain.
    price_of_uncertainty : float or None
        The most per row that knowing the exact costs could save.
    price_by_unknown : dict
        The same for each unknown alone, with the one most worth finding out first.
    outcomes : dict
        For each action, how many rows of each class got it.
    predictions : data frame
        The result for each held-out row.
    held_out : HeldOut
        The same results as arrays.
    profile : CostProfile
        Cost and regret across the span, for the displays in ``costspan.plot``.
    scheme : str
        How the rows were held out.
    """

    _origin: Origin = field(kw_only=True)

    @property
    def predictions(self) -> Frame:
        """Each held-out ``row`` (from 0), its ``fold`` and ``label``, and ``decide``'s columns.

        In the order of the data: as pandas with X's index if X is pandas, and otherwise as polars.
        """
        rows, index = self.held_out, self._origin.index
        columns = {"row": rows.row, "fold": rows.fold, "label": rows.label, **rows._results}
        return result_table(
            columns, None if index is None else index[rows.row], self._table.actions
        )

    def to_html(self, path: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write the report, as one page that needs no network.

        Parameters
        ----------
        path : str or path
            The file, which is replaced only once the page is complete.
        title : str or None
            The heading. None names the label that is flagged, or the actions.
        """
        from costspan.report.page import write_report

        check_outputs([Path(path)], inputs=[])
        origin = self._origin
        write_report(
            path,
            self,
            title=title,
            facts=origin.facts,
            features=origin.features,
            ignored=origin.ignored,
        )

    def _repr_html_(self) -> str:
        from costspan.report.page import summary_html

        return summary_html(self)

    def __repr__(self) -> str:
        at = self.central
        return (
            f"<Estimate: {at.cost:.4g} per row (95% interval {at.ci[0]:.4g} to {at.ci[1]:.4g}), "
            f"against {at.constant_cost:.4g} for {at.constant_rule}; {self.scheme}>"
        )
