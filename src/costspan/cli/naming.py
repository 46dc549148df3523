"""The flags that put results in the user's own words."""

from dataclasses import dataclass
from typing import Annotated

from costspan.cli.flags import flag
from costspan.wording import Wording


@dataclass(frozen=True)
class Naming:
    unit: Annotated[str | None, flag("TEXT", "That of the costs, such as EUR or hours.")] = None
    row_name: Annotated[
        str | None, flag("NOUN", "What one row is, such as customer, or person/people.")
    ] = None
    title: Annotated[str | None, flag("TEXT", "The report's heading.")] = None

    def __post_init__(self) -> None:
        self.wording()  # Checked before anything slow.

    def wording(self, remembered: Wording | None = None) -> Wording:
        return (remembered or Wording()).changed(self.unit, self.row_name)
