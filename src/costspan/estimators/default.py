"""The default method."""

from dataclasses import dataclass

from costspan.arrays import Matrix
from costspan.docstrings import with_shared_parameters
from costspan.estimators.calibrated import CalibratedClassifier
from costspan.estimators.monotone import Monotone, check_monotone, directions_of
from costspan.estimators.settings import setting
from costspan.io.typed_columns import TypedColumns
from costspan.probability.blend import Blend
from costspan.probability.blending import fit_blend
from costspan.probability.model import ProbabilityModel, TwoClasses
from costspan.probability.task import MANY_ROWS
from costspan.rows import Rows
from costspan.rows.held_out import HeldOut

_FEW_ROWS = 5000


@with_shared_parameters
@dataclass(kw_only=True, repr=False, eq=False)
class CostSpanClassifier(CalibratedClassifier):
    """A calibrated blend of boosted trees, forests and kernels, which decides for uncertain costs.

    It takes any number of classes and actions. It scales its input and needs no tuning. Costs
    play no part in fitting the probabilities, so :meth:`with_costs` changes them without a refit.

    Parameters
    ----------
    monotone : dict or None
        A column's name, or its position, to 1 or -1. The probability of ``pos_label`` then never
        falls, or never rises, as that column alone grows. For numbers and dates, and two classes.
    $shared_parameters

    Attributes
    ----------
    $fitted_attributes
    threshold_ : float or None
        Rows whose probability of ``pos_label`` is above it are flagged. None if no one threshold
        holds for all rows.
    strategy_ : {"small", "large", "huge"}
        The size of the training data: up to 5,000 rows, up to 100,000, or more. Huge data are
        validated on one fold, if every class has 5,000 rows.
    member_weights_ : dict
        Each member's share of the blend.

    Examples
    --------
    >>> import polars as pl
    >>> orders = pl.DataFrame({"amount": [20, 35, None, 900] * 8, "way": ["shop", "web"] * 16})
    >>> labels = ["ok", "ok", "ok", "fraud"] * 8
    >>> model = CostSpanClassifier(fn_cost=(5, 15), pos_label="fraud").fit(orders, labels)
    >>> model.decide({"amount": 950, "way": "web"})["prediction"].to_list()
    ['fraud']
    """

    _reads_typed_columns = True

    monotone: Monotone | None = setting(None, check_monotone)

    def _fit_probabilities(self, rows: Rows[Matrix | TypedColumns], seed: int) -> HeldOut:
        names = list(getattr(self, "feature_names_in_", getattr(rows.X, "codes", [])))
        directions = directions_of(self.monotone or {}, rows, names)
        self.blend_, held_out = fit_blend(
            rows, directions, self.cv, seed, self.n_jobs, self.verbose
        )
        count = len(rows.weighted)
        self.strategy_ = (
            "small" if count <= _FEW_ROWS else "large" if count <= MANY_ROWS else "huge"
        )
        return held_out

    @property
    def _probability_model(self) -> ProbabilityModel[Matrix]:
        blend = self.blend_
        return TwoClasses(blend, self._pos_column) if isinstance(blend, Blend) else blend

    @property
    def _blends(self) -> list[Blend]:
        return [self.blend_] if isinstance(self.blend_, Blend) else self.blend_.blends

    @property
    def member_weights_(self) -> dict[str, float]:
        """Each member's share of the blend or, with several classes, its mean share."""
        blends = self._blends
        weights: dict[str, float] = {}
        for member in (member for blend in blends for member in blend.members):
            weights[member.name] = weights.get(member.name, 0.0) + member.weight / len(blends)
        return weights
