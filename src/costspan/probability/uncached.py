"""Keeping what a fitted part works out for speed out of its pickle."""


class PickledWithoutCaches:
    """For a dataclass with private cached properties.

    A released dump must open for ever. Holding them would make it larger, and freeze their form.
    """

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).copy().items() if name[0] != "_"}
