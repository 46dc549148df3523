"""Read and check ``taken``, ``chance`` and ``recommended``, from Python or from a file."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from costspan.arrays import Array, Label, Values, as_given
from costspan.costs import CostTable
from costspan.exceptions import InputError, closest, given_option, notify, option, option_name
from costspan.model_selection.history import History
from costspan.preprocessing.labels import matching
from costspan.validation import (
    check_labels,
    check_length,
    check_weights,
    is_number,
    missing_mask,
    warn_if_reordered,
)

_FEW_LABELS = 30


class TooFewLabels(InputError):
    """Too few rows have a label that shows their true class."""


class PastActions(NamedTuple):
    """The arguments that say what was done with the rows, as the user gave them."""

    taken: Values | None = None
    chance: Values | float | None = None
    recommended: Values | None = None

    @property
    def column_names(self) -> set[str]:
        """The names of those arguments that are columns of a frame."""
        return {name for own in self if isinstance(name := getattr(own, "name", None), str)}


def read_history(
    y: Values,
    past: PastActions,
    observed_under: Label | None,
    sample_weight: Values | float | None,
    where: Callable[[int], str] = "row {}".format,
) -> tuple[Values, History | None]:
    """Return the labels to learn from, and the history if ``taken`` was given.

    A row that did not get ``observed_under`` may lack a label. It gets a stand-in, which is drawn
    from the labels that represent it, and which only the summaries for monitoring ever count.
    """
    if past.taken is None:
        for name in (name for name, own in past._asdict().items() if own is not None):
            raise InputError(
                f"{option_name(name)} is given without the action that each row got. Give "
                f"{option('taken')} too."
            )
        return y, None
    warn_if_reordered(y=y, **past._asdict())
    # As an array, a series of whole numbers with missing values would turn into floats.
    recorded = as_given(y.to_list() if hasattr(y, "to_list") else y).ravel()
    taken = _one_per_row(past.taken, len(recorded), "taken")
    _refuse_any(missing_mask(taken), "taken", "is missing", "Give each row's action.", where)
    has_true_label = got_action(taken, observed_under)
    assert observed_under is not None
    chance = None if past.chance is None else _read_chances(past.chance, len(taken), where)
    _refuse_any(
        missing_mask(recorded) & has_true_label,
        "taken",
        f"is {observed_under!r}, but the label is missing",
        "Drop the rows whose outcome is not known yet.",
        where,
    )
    labels = np.array(check_labels(recorded[has_true_label]).tolist())
    _check_enough(labels, len(taken), observed_under)

    classes, is_known = np.unique(labels), ~missing_mask(recorded)
    codes = np.full(len(taken), -1)  # A word such as "refused" in place of a label is no class.
    codes[is_known] = indices_among(recorded[is_known], classes.tolist())
    history = History(
        observed_under=observed_under,
        taken=taken,
        chance=chance,
        recommended=_read_recommended(past.recommended, taken, chance, where),
        has_true_label=has_true_label,
        outcome=classes[codes],
        has_outcome=codes >= 0,
        cost_weight=check_weights(sample_weight, len(taken)),
    )
    _report_coverage(history)
    others = history.size[has_true_label] - 1  # The other rows that each label stands for.
    shares = others / others.sum() if others.any() else None
    stand_ins = np.random.default_rng(0).choice(labels, len(taken), p=shares)
    return np.where(has_true_label, history.outcome, stand_ins), history


def labels_assumption() -> str:
    """Say what a count of costs assumes when nothing is known of the actions that were taken."""
    return (
        "These figures assume that every label shows the true class, so that no action has changed "
        f"a label or kept one from being known. If one has, give {option('taken')}."
    )


def got_action(taken: Array, observed_under: Label | None) -> Array:
    """Mark the rows that got ``observed_under``, of which there must be some."""
    if observed_under is None:
        raise InputError(
            f"{option_name('taken')} needs to know after which action a label shows the true "
            f"class, such as no call or an approved loan. Give {option('observed_under')}."
        )
    if not (found := indices_among(taken, [observed_under]) == 0).any():
        raise TooFewLabels(
            f"No row got the action of {given_option('observed_under', observed_under)}, so no "
            f"label shows a true class. {closest(str(observed_under), map(str, taken.tolist()))}"
        )
    return found


def indices_among(values: Array, known: list[Label]) -> Array:
    """Return each value's index among the known ones, in any usual spelling, or else -1."""
    cells = values.tolist()
    distinct = list(dict.fromkeys(cells))
    found = dict(zip(distinct, matching(distinct, known), strict=True))
    return np.array([-1 if found[cell] is None else found[cell] for cell in cells], int)


def observed_index(observed_under: Label, table: CostTable) -> int:
    """Return the index of the action ``observed_under``, or refuse it."""
    (index,) = matching([observed_under], actions := table.actions.tolist())
    if index is None:
        raise InputError(
            f"{given_option('observed_under', observed_under)} is not an action. "
            f"{closest(str(observed_under), map(str, actions))}"
        )
    return index


def check_actions(
    history: History, table: CostTable, where: Callable[[int], str] = "row {}".format
) -> None:
    """Refuse a history that has an action which the costs do not know."""
    observed_index(history.observed_under, table)
    actions = table.actions.tolist()
    for name, values in (("taken", history.taken), ("recommended", history.recommended)):
        if values is not None and (is_unknown := indices_among(values, actions) < 0).any():
            value = values.tolist()[is_unknown.argmax()]
            remedy = closest(str(value), map(str, actions))
            _refuse_any(is_unknown, name, f"is {value!r}, which is not an action", remedy, where)


def _refuse_any(
    is_faulty: Array, name: str, fault: str, remedy: str, where: Callable[[int], str]
) -> None:
    if is_faulty.any():
        row = where(int(is_faulty.argmax()))
        raise InputError(f"In {row}, {option_name(name)} {fault}. {remedy}")


def _one_per_row(values: Values, count: int, name: str) -> Array:
    if isinstance(values, str):
        raise InputError(f"{name}={values!r} is a name. Give the values, such as X[{values!r}].")
    cells = check_length(as_given(values), count, name)
    if cells.size != count:
        raise InputError(f"{name} has shape {cells.shape}. Give one value per row, as a 1d array.")
    return cells.ravel()


def _read_chances(given: Values | float, count: int, where: Callable[[int], str]) -> Array:
    cells = _one_per_row(np.full(count, given) if is_number(given) else given, count, "chance")  # type: ignore[arg-type]
    if cells.dtype.kind in "iuf":
        chance = cells.astype(float)
    else:
        chance = np.array([cell if is_number(cell) else np.nan for cell in cells.tolist()], float)
    if (is_faulty := ~((chance > 0) & (chance <= 1))).any():
        value = cells.tolist()[row := is_faulty.argmax()]
        _refuse_any(
            is_faulty,
            "chance",
            "is missing" if missing_mask(cells)[row] else f"is {value!r}",
            "Give the probability of the action that the row got, which is above 0 and at most 1.",
            where,
        )
    return chance


def _read_recommended(
    given: Values | None, taken: Array, chance: Array | None, where: Callable[[int], str]
) -> Array | None:
    """Read the recommended actions. A row that had no other chance may lack one."""
    if given is None:
        return None
    cells = _one_per_row(given, len(taken), "recommended")
    is_missing = missing_mask(cells)
    if chance is not None:
        remedy = "A row whose chance is below 1 needs one."
        _refuse_any(is_missing & (chance < 1), "recommended", "is missing", remedy, where)
    return np.where(is_missing, taken.astype(object), cells) if is_missing.any() else cells


def _check_enough(labels: Array, count: int, observed_under: Label) -> None:
    is_one_class = len(np.unique(labels)) < 2
    if is_one_class or len(labels) < min(_FEW_LABELS, count / 2):
        fault = "they all have one class" if is_one_class else f"at least {_FEW_LABELS} are needed"
        raise TooFewLabels(
            f"Too few labels show the true class: {len(labels):,} of {count:,} rows got "
            f"{observed_under!r}, and {fault}. Add rows, or use a larger control group."
        )


def _report_coverage(history: History) -> None:
    """Give a notice of rows that nobody represents, and of chances that do not fit the rows."""
    action, count = history.observed_under, len(history.taken)
    if missed := int(history.is_unrepresented.sum()):
        remedy = f"Give {action!r} to a random few of them, with {option('control')}."
        if history.chance is None:
            remedy += f" If the actions were drawn at random already, give {option('chance')}."
        notify(
            f"Nobody represents {missed:,} of the {count:,} rows: they did not get {action!r}, and "
            f"no row like them got it by chance. The estimate and any promise do not cover them, "
            f"and their probabilities are guesses. {remedy}"
        )
    if history.excess:
        notify(
            f"By their chances, the rows that got {action!r} stand for about "
            f"{history.size.sum():,.0f} rows, but there are {count - missed:,} to stand for. Check "
            f"that {option_name('chance')} is the probability of the action that each row got, and "
            "that no rows were dropped, not even those without a label."
        )
