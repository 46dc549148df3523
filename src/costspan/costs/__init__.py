"""What errors cost: the forms of one uncertain cost, and the span that a pair of them covers."""

from costspan.costs.forms import (
    Cost,
    CostForm,
    CostSamples,
    _truncated_quantile,  # noqa: F401  (Released joblib dumps refer to it here.)
    as_cost,
)
from costspan.costs.outcomes import Costs
from costspan.costs.span import COST_NAMES, CostArguments, CostSpan, Criterion, criterion_named

__all__ = [
    "COST_NAMES",
    "Cost",
    "CostArguments",
    "CostForm",
    "CostSamples",
    "CostSpan",
    "Costs",
    "Criterion",
    "as_cost",
    "criterion_named",
]
