"""The figures that monitoring gives."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

from costspan.arrays import Label
from costspan.metrics.intervals import Measurement


@dataclass(frozen=True)
class Shift:
    """A column's clearest change: the share of its cells of which ``what`` is true.

    For a column of the decisions, ``what`` names the figure that has changed.
    """

    column: str
    what: str
    training: float
    now: float
    follows_class_shares: bool
    """Whether the estimated change in the classes' shares would account for it."""
    next_step: str
    """What to do about it."""


def mean_probability_of(label: Label) -> str:
    """Return the ``what`` of a shift in a class's probability."""
    return f"mean probability of {label!r}"


class Estimated(NamedTuple):
    """The class shares and the cost per row, as they are estimated under one assumption."""

    assumption: str
    shares: dict[Label, Measurement]
    cost: Measurement

    def as_dict(self) -> dict[str, Any]:
        figures = {f"share_{label}": own for label, own in self.shares.items()}
        figures["cost"] = self.cost
        found: dict[str, Any] = {"assumption": self.assumption}
        for name, own in figures.items():
            found |= zip((name, f"{name}_low", f"{name}_high"), own, strict=True)
        return found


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
    prediction_shifts: list[Shift]
    by_assumption: list[Estimated]
    psi_by_column: dict[str, float]

    @property
    def status(self) -> Literal["steady", "shifted"]:
        """Whether a column, the probabilities or the actions have shifted, or rows are refused."""
        is_steady = not (self.shifts or self.prediction_shifts) and self.action_shares is not None
        return "steady" if is_steady else "shifted"

    @property
    def shifted(self) -> list[str]:
        """The names of the columns that have shifted, with the clearest first."""
        return [shift.column for shift in self.shifts]

    def as_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        return {
            "status": self.status,
            "rows": self.rows,
            "columns_checked": self.columns_checked,
            "shifted": self.shifted,
            "shifts": list(map(asdict, self.shifts)),
            "prediction_shifts": list(map(asdict, self.prediction_shifts)),
            "psi": [{"column": name, "psi": psi} for name, psi in self.psi_by_column.items()],
            "estimates": [found.as_dict() for found in self.by_assumption] or None,
            "action_shares": self.action_shares,
            "class_shares": self.class_shares,
            "class_shares_ci": self.class_shares_ci,
            "expected_cost": self.expected_cost,
            "training": asdict(self.training),
        }
