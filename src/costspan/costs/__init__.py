"""What decisions cost: unknowns, formulas, and the table of each action under each class."""

from costspan.costs.arguments import COST_NAMES, Cell, CostArguments, TableForm, Unknowns
from costspan.costs.criteria import Criterion, criterion_named
from costspan.costs.forms import (
    Cost,
    CostForm,
    CostSamples,
    _truncated_quantile,  # noqa: F401  (Released joblib dumps refer to it here.)
    as_cost,
)
from costspan.costs.span import Costs, CostSpan
from costspan.costs.stated import StatedCosts
from costspan.costs.table import CostTable

__all__ = [
    "COST_NAMES",
    "Cell",
    "Cost",
    "CostArguments",
    "CostForm",
    "CostSamples",
    "CostSpan",
    "CostTable",
    "Costs",
    "Criterion",
    "StatedCosts",
    "TableForm",
    "Unknowns",
    "as_cost",
    "criterion_named",
]
