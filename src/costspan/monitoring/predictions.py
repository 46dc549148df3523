"""Find whether a model's probabilities, or the shares of its actions, have moved since training.

They can move when no one column has: if many columns move a little, or go together differently.
Training is known by held-out rows, which other fits of the model scored. Those fits differ a little
from the final one, so here too a change must be large as well as significant.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtri, logit

from costspan.arrays import Array, one_hot
from costspan.exceptions import by_interface
from costspan.monitoring.drift import FALSE_ALARMS, LARGE, cohens_h, deviance
from costspan.monitoring.findings import Shift
from costspan.monitoring.grouping import Grouping
from costspan.policy.base import ScoredRows
from costspan.policy.calibration_sample import CalibrationSample

_LARGE_ODDS = 1.1  # The factor by which the odds of a mean probability must move.


def probability_shifts(
    rows: ScoredRows, sample: CalibrationSample, grouping: Grouping
) -> Iterator[Shift]:
    """Yield a shift for each class whose mean probability has moved. Of two, the positive one's."""
    table, proba, before = rows.policy.table, np.exp(rows.log_proba), np.exp(sample.log_proba)
    codes = [table.pos_column] if len(table.classes) == 2 else range(len(table.classes))
    effect = grouping.design_effect(proba)
    noise = effect.training / sample.effective_rows + effect.now / len(rows)
    for code in codes:
        training, now = np.average(before[:, code], weights=sample.size), proba[:, code].mean()
        spread = np.average(np.square(before[:, code] - training), weights=sample.size)
        critical = chdtri(1, FALSE_ALARMS / len(codes)) * max(spread, proba[:, code].var()) * noise
        if (now - training) ** 2 > critical and abs(logit(now) - logit(training)) >= np.log(
            _LARGE_ODDS
        ):
            what = f"mean probability of {table.classes.tolist()[code]!r}"
            yield Shift("probability", what, float(training), float(now), False, _next_step())


def action_shifts(
    rows: ScoredRows, training: Array, training_rows: float, grouping: Grouping
) -> Iterator[Shift]:
    """Yield a shift for each action whose share differs from that in ``training``."""
    table = rows.policy.table
    is_taken = one_hot(rows.actions, len(table.actions))
    counts = np.divide((training_rows, len(rows)), grouping.design_effect(is_taken.T))
    actions = table.preference[1:] if len(table.actions) == 2 else range(len(table.actions))
    for action in actions:
        shares = np.array([training[action], is_taken[action].mean()]).clip(0, 1)
        is_real = deviance(shares, counts) >= chdtri(1, FALSE_ALARMS / len(actions))
        if is_real and cohens_h(*shares) >= LARGE:
            name = "flagged" if table.only_flags else f"given {table.actions.tolist()[action]!r}"
            before, now = shares.tolist()
            yield Shift("prediction", f"share {name}", before, now, False, _next_step())


def _next_step() -> str:
    evaluate = by_interface(python="evaluate", command_line="costspan evaluate")
    return f"Get the labels of a random sample, and give them to {evaluate}."
