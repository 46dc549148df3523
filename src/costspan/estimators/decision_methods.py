"""The methods that decide, explain and monitor, which classifiers and their pipelines share."""

from typing import TYPE_CHECKING, overload

import polars as pl

from costspan.arrays import Features, Label, PandasLike, PandasOrDask, Seed, Values
from costspan.estimators.fitted_model import FittedModel
from costspan.estimators.on_dask import decide_anywhere
from costspan.inspection.reasons import ReasonNames
from costspan.monitoring.result import Monitoring
from costspan.preprocessing.frames import Frame, collected

if TYPE_CHECKING:
    import pandas as pd


class DecisionMethods:
    """A mixin for a fitted model. The overloads say which kind of table comes back."""

    @overload
    def decide(  # type: ignore[overload-overlap]
        self,
        X: PandasOrDask,
        reasons: int = 0,
        *,
        rather_than: Label | None = None,
        reason_names: ReasonNames | None = None,
        control: float | None = None,
        random_state: Seed = None,
    ) -> PandasOrDask: ...

    @overload
    def decide(
        self,
        X: Features,
        reasons: int = 0,
        *,
        rather_than: Label | None = None,
        reason_names: ReasonNames | None = None,
        control: float | None = None,
        random_state: Seed = None,
    ) -> pl.DataFrame: ...

    def decide(
        self,
        X: Features,
        reasons: int = 0,
        *,
        rather_than: Label | None = None,
        reason_names: ReasonNames | None = None,
        control: float | None = None,
        random_state: Seed = None,
    ) -> Frame:
        """Decide for each row, and return the table that ``costspan predict`` writes.

        Parameters
        ----------
        X : array, sparse matrix, data frame, Dask DataFrame, dict or list of dicts
            Rows with the training columns. A dict is one row. A Dask DataFrame stays on its
            workers, and limits hold over all its partitions together.
        reasons : int
            How many columns to name, at most, that explain why each row got its action rather than
            one other action.
        rather_than : action or None
            That other action, for the rows that do not get it. None is each row's next best.
        reason_names : dict or None
            Words to give in place of some columns and their values, as for a letter. Columns that
            share words are added up, and those given as None are never named.
        control : float or None
            Each row's chance of joining a control group, which gets ``observed_under`` whatever is
            recommended, unless a hard rule or a promise forbids that. Capacities and budgets are
            shared out among the other rows.
        random_state : int, RandomState or None
            Seeds that draw. None draws afresh in every call.

        Returns
        -------
        data frame
            Of X's kind and with its index if X is pandas or Dask, and otherwise of polars. It has
            ``prediction`` and, for two classes and two actions, ``score``, which is
            :meth:`flag_score`. Calibrated models add the ``probability`` of ``pos_label`` (or a
            ``probability_LABEL`` for each of several classes), ``break_even_ratio`` beside a
            score, ``depends_on_cost``, ``expected_cost``, and the ``gain`` over the next best,
            which is negative where a limit forbids the better action. With ``limits``,
            ``limited_by`` names the limit that kept the row from its cheapest action. ``reason_1``
            and on read like ``tenure = 2``, and end in ``(through the costs)`` where a column acts
            mainly through a cost formula. Where a hard rule decides, it is the one reason. After
            them, ``rather_than`` names the other action. With ``control``, ``recommended`` is the
            action that the row would have got otherwise, and ``chance`` is the probability of the
            one that it got.
        """
        model = FittedModel.from_estimator(self)
        request = model.request_reasons(reasons, rather_than, reason_names)
        return decide_anywhere(model, X, request, model.control_group(control, random_state))

    @overload
    def explain(self, X: PandasLike, label: Label | None = None) -> "pd.DataFrame": ...

    @overload
    def explain(self, X: Features, label: Label | None = None) -> pl.DataFrame: ...

    def explain(self, X: Features, label: Label | None = None) -> Frame:
        """Estimate what each column adds to each row's log odds, as Shapley values.

        They are measured from rows that are typical of training, and one row's values do not depend
        on the other rows of X. Explaining a row takes about as long as predicting a few thousand.

        Parameters
        ----------
        X : array, sparse matrix, data frame, dict or list of dicts
            Rows with the training columns. A dict is one row.
        label : label or None
            The class whose log odds are explained. With two classes, None means ``pos_label``.

        Returns
        -------
        data frame
            It has a column for each training column, and ``baseline``. A row adds up to its log
            odds or, for an SVM, to its margin. It is a pandas frame with X's index if X is pandas,
            and otherwise a polars frame.
        """
        return FittedModel.from_estimator(self).explain(X, label)

    @overload
    def monitor(
        self, X: PandasLike, sample_weight: Values | None = None, groups: Values | None = None
    ) -> "Monitoring[pd.DataFrame]": ...

    @overload
    def monitor(
        self, X: Features, sample_weight: Values | None = None, groups: Values | None = None
    ) -> Monitoring[pl.DataFrame]: ...

    def monitor(
        self, X: Features, sample_weight: Values | None = None, groups: Values | None = None
    ) -> Monitoring:
        """Compare rows that have no labels yet with those of training.

        Parameters
        ----------
        X : array, sparse matrix, data frame or list of dicts
            Rows with the training columns. A count or a budget is for all of them.
        sample_weight : array-like of shape (n_rows,) or None
            Multiplies each row's costs. With None, weights count neither here nor in ``training``.
        groups : array-like of shape (n_rows,) or None
            Rows of one group are not independent, so they tell less. Give them if ``fit`` had any.

        Returns
        -------
        Monitoring
            ``status`` is ``"steady"`` or ``"shifted"``, and ``shifted`` names the columns whose
            change is both real and large. ``estimates`` has the class shares and the cost under two
            assumptions. ``to_html`` writes a page.
        """
        return FittedModel.from_estimator(self).monitor([(collected(X), sample_weight, groups)])
