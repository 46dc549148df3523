"""The base class and the colours that the displays share."""

from abc import ABC, abstractmethod
from typing import Any, Self, cast

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from costspan.docstrings import with_shared_parameters

BLUE, ORANGE, GREEN, GREY = "#0b61a4", "#d55e00", "#009e73", "#7a7a7a"
LEGEND: dict[str, Any] = {"frameon": False, "fontsize": "small"}
ROC_AXES: dict[str, object] = {
    "xlabel": "False positive rate",
    "ylabel": "True positive rate",
    "xlim": (-0.02, 1.02),
    "ylim": (-0.02, 1.02),
}


class Display(ABC):
    """The base of the displays. After ``plot``, the drawing is in ``ax_`` and ``figure_``."""

    @with_shared_parameters
    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        $shared_parameters

        Returns
        -------
        self
            With the drawing in ``ax_`` and ``figure_``.
        """
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        self._draw(ax)
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(**LEGEND)
        self.ax_, self.figure_ = ax, cast(Figure, ax.figure)
        return self

    @abstractmethod
    def _draw(self, ax: Axes) -> None: ...
