"""The fitted blend: calibrated members, their mean probability, and a last sigmoid."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit

from costspan.arrays import Array, Matrix, blocks, require
from costspan.exceptions import InputError
from costspan.io.typed_columns import TypedColumns
from costspan.probability.layout import Layout
from costspan.probability.members.learner import MemberModel
from costspan.probability.scaling import Scaling
from costspan.probability.sigmoid import Sigmoid
from costspan.probability.softmax import Softmax
from costspan.runtime.parallel import on_threads

_BLOCK = 2048  # Rows per task. It is fixed, so that the threads change no result.


@dataclass(frozen=True)
class Member:
    name: str
    model: MemberModel
    sigmoid: Sigmoid
    weight: float


@dataclass(frozen=True, repr=False)
class Blend:
    scaling: Scaling
    members: list[Member]
    sigmoid: Sigmoid
    layout: Layout | None = None
    """How features are made of typed columns. Without one, the input is the features."""

    def __post_init__(self) -> None:
        width = len(self.scaling.scale)
        require(all(member.model.fits(width) for member in self.members), "member widths")
        require(self.layout is None or self.layout.size == width, "layout")

    def __repr__(self) -> str:
        weights = ", ".join(f"{member.name} {member.weight:.0%}" for member in self.members)
        return f"<Blend: {weights or 'no members'}>"

    def log_odds(self, X: Matrix | TypedColumns, n_jobs: int | None) -> Array:
        weights = np.array([member.weight for member in self.members])
        if self.layout is None:
            cells = np.asarray(X) if isinstance(X, TypedColumns) else X
        elif isinstance(X, TypedColumns):
            cells = X.values
        else:
            raise InputError(
                "This model reads typed columns, and a matrix has lost their gaps and categories. "
                "Give it what its encoder puts out, unconverted, or give the whole model the rows."
            )

        def score(rows: slice) -> Array:
            features = self.layout.features(cells[rows]) if self.layout else cells[rows]
            standard = self.scaling.standard(features)
            ranked = self.scaling.ranked(standard)
            odds = [m.sigmoid(m.model.scores(standard, ranked)) for m in self.members]
            return self.sigmoid(mix(np.reshape(odds, (len(odds), standard.shape[0])), weights))

        return np.concatenate(on_threads(score, blocks(cells.shape[0], _BLOCK), n_jobs))


@dataclass(frozen=True, repr=False)
class ClassBlends:
    """For several classes: a blend for each against the rest, and their joint calibration."""

    blends: list[Blend]
    softmax: Softmax

    def __post_init__(self) -> None:
        require(all(isinstance(blend, Blend) for blend in self.blends), "blends")
        require(len(self.blends) == len(self.softmax.offsets) > 2, "blends")

    def __repr__(self) -> str:
        return f"<ClassBlends: {len(self.blends)} classes>"

    def log_proba(self, X: Matrix | TypedColumns, n_jobs: int | None) -> Array:
        odds = np.column_stack([blend.log_odds(X, n_jobs) for blend in self.blends])
        return self.softmax(log_expit(odds))


def mix(odds: Array, weights: Array) -> Array:
    """The log odds of the members' mean probability; zero if there are no members."""
    return np.log(weights @ expit(odds) + 1e-300) - np.log(weights @ expit(-odds) + 1e-300)
