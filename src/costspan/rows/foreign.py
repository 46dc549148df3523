"""Meeting the needs of an estimator that is not ours: its seed, its labels and its input."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags

from costspan.arrays import Label
from costspan.exceptions import InputError
from costspan.rows.nesting import estimators_inside, settings_inside
from costspan.rows.record import Rows
from costspan.rows.splits import Split

_NAME_A_LABEL = ("pos_label", "constant")
_LISTED_BY_CLASS = ("priors", "class_prior", "class_weights")


def seeded_clone(estimator: BaseEstimator, seed: int) -> BaseEstimator:
    """A clone in which every ``random_state`` that the user left open is ``seed``."""
    model = clone(estimator)
    settings = model.get_params()
    unset = [name for name in settings if name.endswith("random_state") and settings[name] is None]
    return model.set_params(**dict.fromkeys(unset, seed)) if unset else model


def labelled_for(estimator: BaseEstimator, rows: Rows) -> Rows:
    """The user's labels if a setting refers to them, and otherwise numbers, which all accept."""
    labels = rows.classes.tolist()
    if any(_refers_to(labels, name, value) for name, value in settings_inside(estimator)):
        return rows
    return rows.renumbered()


def _refers_to(labels: list[Label], name: str, value: object) -> bool:
    if name in _LISTED_BY_CLASS and not isinstance(value, Mapping):
        return value is not None
    if name in _NAME_A_LABEL:
        return isinstance(value, Label) and value in labels
    if isinstance(value, Mapping):  # Such as class_weight={"fraud": 20}.
        return bool(value) and all(key in labels for key in value)
    scorer_settings = getattr(value, "_kwargs", {})
    return any(scorer_settings.get(key) in labels for key in ("pos_label", "positive"))


def is_pairwise(estimator: BaseEstimator) -> bool:
    """Whether X has a column for each training row, as a precomputed kernel does."""
    return hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.pairwise


def cut_for(estimator: BaseEstimator, rows: Rows, split: Split) -> tuple[Rows, Rows]:
    """The training rows and the test rows, as ``estimator`` needs them."""
    train, test = rows.take(split.train), rows.take(split.test)
    if not is_pairwise(estimator):
        return train, test
    return train.with_features(train.X[:, split.train]), test.with_features(test.X[:, split.train])


class _InputTypeError(InputError, TypeError):
    """scikit-learn's conventions ask for a ``TypeError`` where its own estimators raise one."""


@contextmanager
def naming_the_failed_step(model: BaseEstimator) -> Iterator[None]:
    """Turn what a foreign estimator raises at input that it cannot take into an ``InputError``."""
    try:
        yield
    except (InputError, NotFittedError):
        raise
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        kind = _InputTypeError if isinstance(error, TypeError) else InputError
        raise kind(
            f"{_failed_step(model, error)} failed on this input: {str(error).rstrip('. ')}. "
            "Check its settings and what it needs. For a frame with text or gaps, put a "
            "TableEncoder before it, or pass encoder=TableEncoder() to the classifier around it."
        ) from error


def _failed_step(model: BaseEstimator, error: Exception) -> str:
    """The innermost part of the model that was running. Wrappers fit clones, so match by type."""
    kinds = {type(part) for part in estimators_inside(model)}
    running = [
        type(frame.f_locals.get("self")) for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    failed = next((kind for kind in reversed(running) if kind in kinds), type(model))
    names = [name for name, value in model.get_params().items() if type(value) is failed]
    return f"The step {names[0]!r} ({failed.__name__})" if len(names) == 1 else failed.__name__
