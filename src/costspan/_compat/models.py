"""Models of release 0.1.0, from its files or from joblib dumps, in today's terms."""

import numpy as np

from costspan.arrays import log_proba_of, require
from costspan.policy.calibration_sample import CalibrationSample
from costspan.policy.least_favourable import LeastFavourablePrior


def with_outlook(model: object) -> None:
    """Replace a calibrated model's histogram of log odds, and find the mixture of its threshold."""
    state = vars(model)
    table, threshold = state["_table_"], state["threshold_"]
    (odds, mass), share = state.pop("odds_histogram_"), state.pop("training_share_")
    require(table.span is not None and 0 < threshold < 1, "threshold")
    shares = np.where(table.classes == table.pos_label, share, 1 - share)
    log_proba = log_proba_of(odds, table.pos_column)
    state["_outlook_"] = CalibrationSample(log_proba, mass, {}, shares, size=mass.copy(), rows=None)

    span = table.span
    if state["criterion"] != "regret" or span.is_exact:
        ends, chances = [span._point(state["criterion"])], np.ones(1)
    else:  # At the threshold, flagging gains at one end of the ratios what it loses at the other.
        ends = [span.least_ratio, span.greatest_ratio]
        gains = np.abs([threshold * at.miss - (1 - threshold) * at.alarm for at in ends])
        chances = gains[::-1] / gains.sum()
    points = np.array([table.point_of(at) for at in ends])
    state["_mixture_"] = LeastFavourablePrior.from_points(table.uncertainty, points, chances)
