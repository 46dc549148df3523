"""The result of monitoring that the user gets."""

import os
from dataclasses import dataclass
from pathlib import Path

from costspan.io.output import check_outputs
from costspan.monitoring.findings import Findings


@dataclass(frozen=True, kw_only=True, repr=False)
class Monitoring(Findings):
    """How rows without labels differ from those of training.

    Attributes
    ----------
    shifted : list of str
        The columns whose change is both real and large, with the clearest first.
    shifts : list
        For each, its ``column``, ``what`` changed, that share in ``training`` and ``now``, and
        whether it ``follows_class_shares``.
    action_shares : dict or None
        The share of the rows that gets each action. None if the model refuses the rows.
    class_shares, class_shares_ci : dict or None
        Each class's estimated share, and its 95% interval. They assume that each class still looks
        as it did in training, and are None for a model that is not calibrated.
    expected_cost : float or None
        Per row, at the central costs and on the same assumption.
    training : object
        Has ``action_shares``, ``class_shares`` and ``expected_cost`` for training, at any
        ``prevalence``.
    rows, columns_checked : int
        How many there were.
    """

    def to_html(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        unit: str | None = None,
        row_name: str | None = None,
    ) -> None:
        """Write these findings as one page that needs no network.

        Parameters
        ----------
        path : str or path
            The file, which is replaced only once the page is complete.
        title, unit, row_name : str or None
            As for an estimate's report.
        """
        from costspan.report.monitoring import write_findings

        check_outputs([Path(path)], inputs=[])
        write_findings(path, self, title, self._wording.changed(unit, row_name))

    def __repr__(self) -> str:
        shifted = ", ".join(self.shifted) or "none"
        return f"<Monitoring: {self.rows:,} rows; shifted columns: {shifted}>"
