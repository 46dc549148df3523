"""The default method."""

from dataclasses import dataclass

from costspan.arrays import Matrix
from costspan.docstrings import with_shared_parameters
from costspan.estimators.calibrated import CalibratedClassifier
from costspan.probability.blend import Blend
from costspan.probability.blending import fit_blend, strategy_for
from costspan.probability.model import ProbabilityModel, TwoClasses
from costspan.rows import Rows
from costspan.rows.held_out import HeldOut


@with_shared_parameters
@dataclass(kw_only=True, repr=False, eq=False)
class CostSpanClassifier(CalibratedClassifier):
    """A calibrated blend of SVMs, forests and boosted trees, which decides for uncertain costs.

    It takes any number of classes and actions. It scales its input and needs no tuning. Costs
    play no part in fitting the probabilities, so :meth:`with_costs` changes them without a refit.

    Parameters
    ----------
    $shared_parameters

    Attributes
    ----------
    $fitted_attributes
    threshold_ : float or None
        Rows whose probability of ``pos_label`` is above it are flagged. None if no one threshold
        holds for all rows.
    strategy_ : {"small", "large", "huge"}
        Which members were trained: exact SVMs up to 5,000 rows, a low-rank kernel beyond, and
        no forest beyond 100,000.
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

    _scales_features = True

    def _fit_probabilities(self, rows: Rows[Matrix], seed: int) -> HeldOut:
        self.blend_, held_out = fit_blend(rows, self.cv, seed, self.n_jobs, self.verbose)
        self.strategy_ = strategy_for(rows)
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
