"""Liu and Zhou's cost-interval SVM, and the cost-weighted SVM that they compare it with."""

from dataclasses import dataclass

from costspan.arrays import Array
from costspan.costs.error_costs import ErrorCosts
from costspan.docstrings import with_shared_parameters
from costspan.estimators.svm import KernelClassifier
from costspan.model_selection.rows import Rows
from costspan.validation import one_of, parameter

_POINTS = {"min": "low", "mean": "central", "max": "high"}


@with_shared_parameters
class CISVM(KernelClassifier):
    """Liu and Zhou's SVM whose margin for each row is its highest cost of error (equation 8).

    Training bounds the worst-case risk, and the choice of ``C`` and ``gamma`` minimises the mean
    risk. Scale numeric features first.

    Parameters
    ----------
    $shared_parameters

    Attributes
    ----------
    $fitted_attributes
    $svm_attributes

    Examples
    --------
    >>> X, y = [[0], [1], [3], [4]], [0, 0, 1, 1]
    >>> model = CISVM(fn_cost=(5, 15), kernel="linear", C=100).fit(X, y)
    >>> model.predict([[0.5], [1.5]]).tolist()
    [0, 1]
    """

    def _error_costs(self, errors: ErrorCosts) -> Array:
        return errors.high

    def _margins(self, rows: Rows) -> Array:
        return self._relative_costs(rows)


@with_shared_parameters
@dataclass(kw_only=True, repr=False, eq=False)
class CSSVM(KernelClassifier):
    """Liu and Zhou's SVM whose hinge loss is weighted by each row's cost of error (equation 9).

    Scale numeric features first.

    Parameters
    ----------
    at : {"min", "mean", "max"}
        The costs to train with: CSMIN, CSMEAN or CSMAX. Parameters are chosen at the centre.
    $shared_parameters

    Attributes
    ----------
    $fitted_attributes
    $svm_attributes

    Examples
    --------
    >>> X, y = [[0], [2], [2], [2], [4]], [0, 0, 0, 1, 1]
    >>> CSSVM(fn_cost=(5, 15), kernel="linear", C=1).fit(X, y).predict([[0], [2]]).tolist()
    [0, 1]
    """

    at: str = parameter("mean", one_of(_POINTS))

    def _error_costs(self, errors: ErrorCosts) -> Array:
        return getattr(errors, _POINTS[self.at])

    def _member_costs(self, rows: Rows, seed: int) -> list[Array]:
        return [self._relative_costs(rows)]
