"""What new rows hold that training did not: unseen categories, and columns gone empty."""

from collections import Counter
from dataclasses import dataclass, field

from costspan.exceptions import listing, notify

_ENOUGH_ROWS = 20  # With fewer, a column that had some gaps may well be all gaps by chance.


@dataclass
class Novelties:
    """Counts of cells by column. They add up over a file's batches."""

    rows: int = 0
    unseen: Counter[str] = field(default_factory=Counter)
    gaps: Counter[str] = field(default_factory=Counter)
    had_gaps: set[str] = field(default_factory=set)
    """The columns that had gaps in training too."""

    def report(self) -> None:
        if self.unseen:
            where = ", ".join(f"{count:,} in {name!r}" for name, count in self.unseen.items())
            notify(
                f"Some cells hold unseen categories, and count as none of the known ones: {where}."
            )
        if emptied := list(filter(self._is_emptied, self.gaps)):
            first, *others = emptied
            likewise = f" The same goes for {listing(others)}." if others else ""
            notify(
                f"Column {first!r} is empty in {self.gaps[first]:,} of {self.rows:,} rows, but was "
                f"filled in training. Those rows are decided without it.{likewise}"
            )

    def _is_emptied(self, name: str) -> bool:
        if name in self.had_gaps:
            return self.gaps[name] == self.rows >= _ENOUGH_ROWS
        return 2 * self.gaps[name] >= self.rows
