"""The pictures of Bach, Heckerman and Horvitz."""

import numpy as np
from matplotlib.axes import Axes

from costspan.metrics.roc import AsymmetryRoc
from costspan.plot.display import BLUE, GREEN, GREY, ORANGE, ROC_AXES, Display

_BELOW_THE_AXIS = -0.03


class AsymmetryRocDisplay(Display):
    """The three ROC curves, with the ROC-consistent asymmetries marked.

    Parameters
    ----------
    roc : AsymmetryRoc
        From :func:`costspan.asymmetry_roc`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from costspan import asymmetry_roc
    >>> roc = asymmetry_roc([[k] for k in range(20)], [0, 0, 0, 1] * 5, loss="square")
    >>> AsymmetryRocDisplay(roc).plot(Figure().subplots()).ax_.get_xlabel()
    'False positive rate'
    """

    def __init__(self, roc: AsymmetryRoc) -> None:
        self.roc = roc

    def _draw(self, ax: Axes) -> None:
        one, each = self.roc.intercept_curve, self.roc.asymmetry_curve
        both, good = self.roc.both, self.roc.consistent
        ax.plot(both.fpr, both.tpr, color=GREEN, linewidth=2, label="Envelope of both")
        label = f"Intercept varied (trained at {self.roc.training_asymmetry:g})"
        ax.plot(one.fpr, one.tpr, color=BLUE, label=label)
        ax.plot(each.fpr, each.tpr, color=ORANGE, linewidth=1, label="Asymmetry varied")
        points = np.array([each.fpr, each.tpr])
        ax.plot(*points[:, good], "o", color=ORANGE, markersize=5, label="ROC-consistent")
        ax.plot(*points[:, ~good], "x", color=GREY, markersize=4, label="ROC-inconsistent")
        ax.set(**ROC_AXES)


class MismatchDisplay(Display):
    """The testing asymmetries that suit each training asymmetry.

    Parameters
    ----------
    roc : AsymmetryRoc
        From :func:`costspan.asymmetry_roc`.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from costspan import asymmetry_roc
    >>> roc = asymmetry_roc([[k] for k in range(20)], [0, 0, 0, 1] * 5, loss="square")
    >>> MismatchDisplay(roc).plot(Figure().subplots()).ax_.get_xlabel()
    'Training asymmetry'
    """

    def __init__(self, roc: AsymmetryRoc) -> None:
        self.roc = roc

    def _draw(self, ax: Axes) -> None:
        training, good = self.roc.asymmetries, self.roc.consistent
        low, high = self.roc.testing_asymmetries[good].T
        ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", label="No mismatch")
        label = "Range in which it is best"
        ax.vlines(training[good], low, high, color=ORANGE, linewidth=2, label=label)
        ax.plot(training[good], (low + high) / 2, ".", color=ORANGE)
        below = np.full((~good).sum(), _BELOW_THE_AXIS)
        ax.plot(training[~good], below, "x", color=GREY, markersize=4, label="Never best")
        ax.set(xlabel="Training asymmetry", ylabel="Testing asymmetry", xlim=(-0.02, 1.02))
