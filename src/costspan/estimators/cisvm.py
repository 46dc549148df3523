"""Liu and Zhou's cost-interval SVM."""

from costspan.arrays import Array
from costspan.estimators.base import Training
from costspan.estimators.svm import KernelClassifier


class CISVM(KernelClassifier):
    """The SVM whose margin for each class is that class's highest cost (Eq. 8).

    Training bounds the worst-case risk, and the choice of ``C`` and ``gamma`` minimises the mean
    risk. Parameters and attributes are those of
    :class:`~costspan.estimators.svm.KernelClassifier`.

    Examples
    --------
    >>> X, y = [[0], [1], [3], [4]], [0, 0, 1, 1]
    >>> model = CISVM(fn_cost=(5, 15), kernel="linear", C=100).fit(X, y)
    >>> model.predict([[0.5], [1.5]]).tolist()
    [0, 1]
    """

    def _margins(self, data: Training) -> Array:
        return self.span_.high.relative(data.target.positive)
