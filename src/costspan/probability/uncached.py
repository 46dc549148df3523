"""Keeping what a fitted part works out for speed out of its pickle."""


class PickledWithoutCaches:
    """For a dataclass with private cached properties.

    A released dump must open for ever. Holding them would make it larger, and freeze their form.
    """

    def __getstate__(self) -> dict[str, object]:
        state = vars(self).copy()  # Another thread may be filling a cache.
        return {name: value for name, value in state.items() if name[0] != "_"}
