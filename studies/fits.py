"""Searches and fits on one split, shared between the costs that need the same ones."""

from functools import cache

import numpy as np

from costspan import CSSVM
from studies.harness import errors


class SharedFits:
    """Test errors of an SVM trained for one cost, with its settings chosen for another.

    A search reports each setting's held-out misses and false alarms, so one search serves every
    selection cost.
    """

    def __init__(self, split: tuple, seed: int, **settings: object) -> None:
        self.X, self.y, self.X_test, self.y_test = split
        self.settings = {"random_state": seed, "n_jobs": 1} | settings
        self._search, self._test = cache(self._search), cache(self._test)

    def errors(self, method: type, trained_for: float, chosen_for: float) -> list[float]:
        results = self._search(method, trained_for)
        risks = chosen_for * results["mean_test_misses"] + results["mean_test_alarms"]
        return self._test(method, trained_for, **results["params"][np.argmin(risks.round(12))])

    def cost_blind(self, chosen_for: float) -> list[float]:
        return self.errors(CSSVM, 1, chosen_for)

    def of(self, model: object) -> list[float]:
        """The test errors of any model, trained here."""
        return errors(self.y_test, model.fit(self.X, self.y).predict(self.X_test))

    def _search(self, method: type, cost: float) -> dict:
        return method(fn_cost=cost, **self.settings).fit(self.X, self.y).cv_results_

    def _test(self, method: type, cost: float, **chosen: float) -> list[float]:
        return self.of(method(fn_cost=cost, **self.settings | chosen))
