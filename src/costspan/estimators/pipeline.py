"""The pipeline that ``load`` returns, and a way through any fitted wrapper to its classifier."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, Self

from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from costspan.arrays import Array, Features, Label, Values
from costspan.costs import Cell, StatedCosts
from costspan.estimators.base import CostClassifier
from costspan.estimators.explaining import Unlabelled
from costspan.estimators.inputs import as_trained_numbers
from costspan.estimators.lens import Lens
from costspan.exceptions import InputError, listing
from costspan.io.cost_columns import OWN_UNITS, check_unchanged
from costspan.model_selection.fitting import reraise_as_input_error
from costspan.model_selection.meta_estimators import flat_steps, is_resampler, last_step
from costspan.model_selection.prevalence import class_shares
from costspan.monitoring.result import Monitoring
from costspan.preprocessing.cells.reading import Cells
from costspan.preprocessing.column_reader import ColumnReader
from costspan.preprocessing.encoder import ColumnEncoder, TableEncoder
from costspan.preprocessing.frames import Frame, Input, index_of, result_table
from costspan.wording import Wording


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
    """The columns of ``decide`` for any fitted classifier, with any score for ``pos_label``."""
    with reraise_as_input_error(model):
        return classifier_decisions(*reach_classifier(model, X), pos_label)


def classifier_decisions(
    classifier: BaseEstimator, features: Input, pos_label: Label
) -> dict[str, Array]:
    """As :func:`decisions_of`, from what :func:`reach_classifier` gave."""
    is_ours, has_several = isinstance(classifier, CostClassifier), len(classifier.classes_) > 2
    if is_ours and (has_several or classifier.pos_label_ == pos_label):
        return classifier._decisions(features)
    predictions = classifier.predict(features)
    if has_several:
        return {"prediction": predictions}
    column = classifier.classes_.tolist().index(pos_label)
    scores_actions = is_ours and not classifier._table_.has_flag
    if hasattr(classifier, "decision_function") and not scores_actions:
        scores = classifier.decision_function(features) * (1 if column else -1)
    elif hasattr(classifier, "predict_proba"):
        scores = classifier.predict_proba(features)[:, column]
    else:
        scores = (predictions == pos_label).astype(float)
    return {"prediction": predictions, "score": scores}


def encoder_of(model: BaseEstimator) -> TableEncoder | None:
    """The one that reads a fitted model's input, if it has one."""
    first = fitted_steps(model)[0]
    encoder = getattr(first, "encoder_", first)
    return encoder if isinstance(encoder, TableEncoder) else None


def make_decision_pipeline(encoder: BaseEstimator, classifier: CostClassifier) -> Pipeline:
    """The two unfitted steps. Formulas need the raw columns, so then the classifier encodes."""
    columns = StatedCosts(classifier._cost_arguments).columns
    if not columns:
        if type(encoder) is TableEncoder and classifier._reads_typed_columns:
            encoder = ColumnEncoder(**encoder.get_params(deep=False))
        return Pipeline([("encoder", encoder), ("model", classifier)])
    if not isinstance(encoder, TableEncoder):
        raise _hidden_by(encoder, columns)
    classifier.set_params(encoder=encoder)
    return Pipeline([("encoder", "passthrough"), ("model", classifier)])


def ending_in(pipeline: Pipeline, classifier: CostClassifier) -> Pipeline:
    """A copy of a fitted pipeline, with its classifier changed by ``with_costs``."""
    *earlier, (name, last) = pipeline.steps
    *transformers, before = flat_steps(pipeline)
    new = set(classifier._table_.stated.columns) - set(before._table_.stated.columns)
    if new and transformers:
        encoder, *others = transformers
        if others or not isinstance(encoder, TableEncoder) or classifier.encoder_ is not None:
            raise _hidden_by(transformers[-1], sorted(new))
        earlier = [(step, "passthrough") for step, _ in earlier]
        settings = encoder.get_params(deep=False)
        classifier.set_params(encoder=TableEncoder(**settings))._read_through(encoder)
    elif isinstance(last, Pipeline):
        classifier = ending_in(last, classifier)
    changed = copy.copy(pipeline)
    changed.steps = [*earlier, (name, classifier)]
    return changed


def _hidden_by(step: BaseEstimator, columns: list[str]) -> InputError:
    return InputError(
        f"The cost formulas name {listing(columns)}, but {type(step).__name__} comes before the "
        f"classifier. {OWN_UNITS}"
    )


def reach_classifier(model: BaseEstimator, X: Input) -> tuple[BaseEstimator, Any]:
    """A fitted model's classifier, and X as that gets it."""
    *transformers, classifier = fitted_steps(model)
    features: Any = X
    if isinstance(X, Cells) or isinstance(model, DecisionPipeline):
        features = _for_first_step(model, X)
    for step in transformers:
        features = step.transform(features)
    if transformers and isinstance(classifier, CostClassifier):
        check_unchanged(classifier._table_.stated, X, features)
    return classifier, features


def _for_first_step(model: BaseEstimator, X: Input) -> Input:
    """Our own steps take dicts and cells. scikit-learn's need the numbers picked out."""
    first = flat_steps(model)[0]
    return X if isinstance(first, TableEncoder | CostClassifier) else as_trained_numbers(first, X)


def lens_of(model: BaseEstimator) -> Lens:
    *transformers, classifier = fitted_steps(model)
    return Lens(transformers, classifier)


def monitor_batches(model: BaseEstimator, batches: Iterable[Unlabelled]) -> Monitoring:
    """With the weights, the prevalence and the words that ``costspan fit`` was given."""
    classifier = last_step(model)
    batches = (
        Unlabelled(X, remembered_weight(model, X) if weight is None else weight)
        for X, weight in batches
    )
    shares = getattr(model, "metadata_", {}).get("prevalence")
    if shares is not None:
        shares = class_shares(shares, classifier.classes_, classifier.pos_label_)
    return classifier._monitor(lens_of(model), batches, shares, wording_of(model))


def remembered_weight(model: BaseEstimator, X: Input) -> Array | None:
    """The column that ``costspan fit --weight`` named."""
    column = getattr(model, "metadata_", {}).get("weight")
    return ColumnReader({}).amounts(X, [column])[:, 0] if column else None


def wording_of(model: BaseEstimator) -> Wording:
    remembered = getattr(model, "metadata_", {})
    return Wording(remembered.get("unit"), remembered.get("row_name"))


def _classifier_has(name: str) -> Callable[[Pipeline], bool]:
    return lambda pipeline: hasattr(last_step(pipeline), name)


class DecisionPipeline(Pipeline):
    """A pipeline that has the methods and the fitted attributes of the classifier at its end."""

    @available_if(_classifier_has("predict"))
    def predict(self, X: Features, **params: object) -> Array:
        """The action for each row."""
        return super().predict(_for_first_step(self, X), **params)

    @available_if(_classifier_has("predict_proba"))
    def predict_proba(self, X: Features, **params: object) -> Array:
        """Each class's probability."""
        return super().predict_proba(_for_first_step(self, X), **params)

    @available_if(_classifier_has("decision_function"))
    def decision_function(self, X: Features, **params: object) -> Array:
        """A score that favours the action for ``classes_[1]``, or minus each action's cost."""
        return super().decision_function(_for_first_step(self, X), **params)

    @available_if(_classifier_has("decide"))
    def decide(self, X: Features, reasons: int = 0) -> Frame:
        """The table that ``costspan predict`` writes."""
        columns = self._ask("_decisions", X) | last_step(self)._reasons(lens_of(self), X, reasons)
        return result_table(columns, index_of(X), self.actions_)

    @available_if(_classifier_has("explain"))
    def explain(self, X: Features, label: Label | None = None) -> Frame:
        """What each column adds to each row's log odds."""
        return last_step(self)._explain(lens_of(self), X, label)

    @available_if(_classifier_has("monitor"))
    def monitor(self, X: Features, sample_weight: Values | None = None) -> Monitoring:
        """Compare rows that have no labels yet with those of training."""
        return monitor_batches(self, [Unlabelled(X, sample_weight)])

    @available_if(_classifier_has("flag_score"))
    def flag_score(self, X: Features) -> Array:
        """A score that is positive exactly where a row is flagged."""
        return self._ask("flag_score", X)

    @available_if(_classifier_has("break_even_ratio"))
    def break_even_ratio(self, X: Features) -> Array:
        """The ratio of the costs above which flagging each row pays."""
        return self._ask("break_even_ratio", X)

    @available_if(_classifier_has("depends_on_cost"))
    def depends_on_cost(self, X: Features) -> Array:
        """Which rows have a best action that changes within the range of the costs."""
        return self._ask("depends_on_cost", X)

    @available_if(_classifier_has("with_costs"))
    def with_costs(
        self, fn_cost: Cell | None = None, fp_cost: Cell | None = None, **changes: object
    ) -> Self:
        """A copy that decides for other costs, limits or prevalence, without refitting."""
        return ending_in(self, last_step(self).with_costs(fn_cost, fp_cost, **changes))

    def _ask(self, method: str, X: Features) -> Any:
        classifier, features = reach_classifier(self, X)
        return getattr(classifier, method)(features)

    def __getattr__(self, name: str) -> Any:
        is_fitted_attribute = name.endswith("_") and not name.startswith("_")
        if is_fitted_attribute or name in ("probability_of", "break_even_of"):
            return getattr(last_step(self), name)
        raise AttributeError(f"This pipeline, and the classifier at its end, have no {name!r}.")
