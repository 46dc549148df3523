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
from costspan.monitoring.findings import Shift, mean_probability_of
from costspan.monitoring.grouping import Grouping
from costspan.policy.base import ScoredRows
from costspan.policy.calibration_sample import CalibrationSample

_LARGE_ODDS = 1.1  # The factor by which the odds of a mean probability must move.
_REFIT_ODDS = 1.25  # A refit may move the odds of the rows near a threshold by so much.
_REFIT_NOISE = 0.25  # It moves a mean probability too, by this share of the labels' variance.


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
        variance = max(spread, proba[:, code].var()) * noise
        variance += _REFIT_NOISE * training * (1 - training) / sample.effective_rows
        is_real = (now - training) ** 2 > chdtri(1, FALSE_ALARMS / len(codes)) * variance
        if is_real and abs(logit(now) - logit(training)) >= np.log(_LARGE_ODDS):
            what = mean_probability_of(table.classes.tolist()[code])
            yield Shift("probability", what, float(training), float(now), False, _next_step())


def refit_offsets(classes: int) -> Array:
    """Return what a refit may add to the log probabilities, in shape (2 * n_classes, n_classes)."""
    return np.log(_REFIT_ODDS) * np.vstack([np.eye(classes), -np.eye(classes)])


def action_shifts(
    rows: ScoredRows, training: Array, training_rows: float, grouping: Grouping
) -> Iterator[Shift]:
    """Yield a shift for each action whose share lies clearly outside those of training.

    ``training`` has the actions' shares in its first row, and below them any that a refit may give.
    """
    table = rows.policy.table
    is_taken = one_hot(rows.actions, len(table.actions))
    counts = np.divide((training_rows, len(rows)), grouping.design_effect(is_taken.T))
    actions = table.preference[1:] if len(table.actions) == 2 else range(len(table.actions))
    for action in actions:
        before, now = training[:, action].clip(0, 1), float(is_taken[action].mean())
        nearest = np.clip(now, before.min(), before.max())
        is_real = deviance(np.array([nearest, now]), counts) >= chdtri(
            1, FALSE_ALARMS / len(actions)
        )
        if is_real and cohens_h(before[0], now) >= LARGE:
            name = "flagged" if table.only_flags else f"given {table.actions.tolist()[action]!r}"
            yield Shift("prediction", f"share {name}", float(before[0]), now, False, _next_step())


def _next_step() -> str:
    evaluate = by_interface(python="evaluate", command_line="costspan evaluate")
    return f"Get the labels of a random sample, and give them to {evaluate}."
