"""The pipeline that ``load`` returns, and a way through any fitted wrapper to its classifier."""

import copy
from collections.abc import Callable
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from costspan.arrays import Array, Features, Label
from costspan.costs import CostForm
from costspan.estimators.base import CostClassifier
from costspan.estimators.inputs import as_trained_numbers
from costspan.io.cells.reading import Cells
from costspan.io.encoder import TableEncoder
from costspan.io.frames import Frame, Input, index_of, result_table
from costspan.rows.foreign import naming_the_failed_step
from costspan.rows.nesting import flat_steps, is_resampler, last_step


def fitted_steps(model: BaseEstimator) -> list[BaseEstimator]:
    """What a new row passes through, ending in the classifier. Searches and freezing are undone."""
    *transformers, last = flat_steps(model)
    transformers = [step for step in transformers if not is_resampler(step)]
    inner = (
        last.estimator
        if isinstance(last, FrozenEstimator)
        else getattr(last, "best_estimator_", None)
    )
    return [*transformers, last] if inner is None else transformers + fitted_steps(inner)


def decisions_of(model: BaseEstimator, X: Input, pos_label: Label) -> dict[str, Array]:
    """The columns of ``decide`` for any fitted classifier, with the score for ``pos_label``."""
    with naming_the_failed_step(model):
        classifier, features = _reach_classifier(model, X)
        if isinstance(classifier, CostClassifier) and classifier.pos_label_ == pos_label:
            return classifier._decisions(features)
        predictions = classifier.predict(features)
        column = classifier.classes_.tolist().index(pos_label)
        if hasattr(classifier, "decision_function"):
            scores = classifier.decision_function(features) * (1 if column else -1)
        elif hasattr(classifier, "predict_proba"):
            scores = classifier.predict_proba(features)[:, column]
        else:
            scores = (predictions == pos_label).astype(float)
    return {"prediction": predictions, "score": scores}


def _reach_classifier(model: BaseEstimator, X: Input) -> tuple[BaseEstimator, Any]:
    *transformers, classifier = fitted_steps(model)
    if isinstance(X, Cells) or isinstance(model, DecisionPipeline):
        X = _for_first_step(model, X)
    for step in transformers:
        X = step.transform(X)
    return classifier, X


def _for_first_step(model: BaseEstimator, X: Input) -> Input:
    """Our own steps take dicts and cells. scikit-learn's need the numbers picked out."""
    first = flat_steps(model)[0]
    return X if isinstance(first, TableEncoder | CostClassifier) else as_trained_numbers(first, X)


def _classifier_has(name: str) -> Callable[[Pipeline], bool]:
    return lambda pipeline: hasattr(last_step(pipeline), name)


class DecisionPipeline(Pipeline):
    """A pipeline that has the methods and the fitted attributes of the classifier at its end."""

    @available_if(_classifier_has("predict"))
    def predict(self, X: Features, **params: object) -> Array:
        """The label to act on for each row."""
        return super().predict(_for_first_step(self, X), **params)

    @available_if(_classifier_has("predict_proba"))
    def predict_proba(self, X: Features, **params: object) -> Array:
        """Each class's probability."""
        return super().predict_proba(_for_first_step(self, X), **params)

    @available_if(_classifier_has("decision_function"))
    def decision_function(self, X: Features, **params: object) -> Array:
        """A score that is positive exactly where ``predict`` gives ``classes_[1]``."""
        return super().decision_function(_for_first_step(self, X), **params)

    @available_if(_classifier_has("decide"))
    def decide(self, X: Features) -> Frame:
        """The table that ``costspan predict`` writes."""
        return result_table(self._decisions(X), index_of(X))

    @available_if(_classifier_has("flag_score"))
    def flag_score(self, X: Features) -> Array:
        """A score that is positive exactly where ``predict`` gives ``pos_label``."""
        return self._decisions(X)["score"]

    @available_if(_classifier_has("break_even_ratio"))
    def break_even_ratio(self, X: Features) -> Array:
        """The ratio of the costs above which flagging each row pays."""
        return self._decisions(X)["break_even_ratio"]

    @available_if(_classifier_has("depends_on_cost"))
    def depends_on_cost(self, X: Features) -> Array:
        """Which rows would be flagged at some costs in the span, and passed at others."""
        return self._decisions(X)["depends_on_cost"]

    @available_if(_classifier_has("with_costs"))
    def with_costs(
        self,
        fn_cost: CostForm | None = None,
        fp_cost: CostForm | None = None,
        **changes: float | str | None,
    ) -> Self:
        """A copy that decides for other costs, criterion or prevalence, without refitting."""
        name, last = self.steps[-1]
        changed = copy.copy(self)
        changed.steps = [*self.steps[:-1], (name, last.with_costs(fn_cost, fp_cost, **changes))]
        return changed

    def _decisions(self, X: Features) -> dict[str, Array]:
        classifier, features = _reach_classifier(self, X)
        return classifier._decisions(features)

    def __getattr__(self, name: str) -> Any:
        is_fitted_attribute = name.endswith("_") and not name.startswith("_")
        if is_fitted_attribute or name in ("probability_of", "break_even_of"):
            return getattr(last_step(self), name)
        raise AttributeError(f"This pipeline, and the classifier at its end, have no {name!r}.")
