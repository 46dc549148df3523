"""The figures that monitoring gives."""

from dataclasses import asdict, dataclass
from typing import Any

from costspan.arrays import Label


@dataclass(frozen=True)
class Shift:
    """A column's clearest change: the share of its cells of which ``what`` is true."""

    column: str
    what: str
    training: float
    now: float
    follows_class_shares: bool
    """Whether the estimated change in the classes' shares would account for it."""


@dataclass(frozen=True)
class Figures:
    """The figures for new rows or for training. Each is None if the model cannot tell it."""

    action_shares: dict[Label, float] | None = None
    class_shares: dict[Label, float] | None = None
    expected_cost: float | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Findings(Figures):
    """All that monitoring found. The report reads this, and ``Monitoring`` adds ``to_html``."""

    rows: int
    columns_checked: int
    shifts: list[Shift]
    class_shares_ci: dict[Label, tuple[float, float]] | None
    training: Figures

    @property
    def shifted(self) -> list[str]:
        """The names of the columns that have shifted, with the clearest first."""
        return [shift.column for shift in self.shifts]

    def as_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        return {
            "rows": self.rows,
            "columns_checked": self.columns_checked,
            "shifted": self.shifted,
            "shifts": list(map(asdict, self.shifts)),
            "action_shares": self.action_shares,
            "class_shares": self.class_shares,
            "class_shares_ci": self.class_shares_ci,
            "expected_cost": self.expected_cost,
            "training": asdict(self.training),
        }
