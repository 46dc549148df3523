"""Liu and Zhou's cost-interval SVM."""

from costspan.arrays import Array
from costspan.costs.errors import ErrorCosts
from costspan.docstrings import with_shared_parameters
from costspan.estimators.svm import KernelClassifier
from costspan.rows import Rows


@with_shared_parameters
class CISVM(KernelClassifier):
    """The SVM whose margin for each row is its highest cost of error (Liu and Zhou's Eq. 8).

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
