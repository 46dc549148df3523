"""Build models by name, put an encoder before one, and the pipeline that ``load`` returns."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from costspan.arrays import Array, Features
from costspan.catalogue import METHODS
from costspan.costs import Cell, CostTable
from costspan.estimators.base import CostClassifier, named_columns
from costspan.estimators.decision_methods import DecisionMethods
from costspan.estimators.fitted_model import FittedModel, forget_saved_costs
from costspan.estimators.inputs import wraps_estimator
from costspan.estimators.preprocessing import read_for_first_step
from costspan.exceptions import InputError, listing
from costspan.io.cost_columns import OWN_UNITS
from costspan.model_selection import meta_estimators as meta
from costspan.model_selection.rows import Rows
from costspan.preprocessing.encoder import ColumnEncoder, TableEncoder, reader_for
from costspan.validation import look_up


def method_class(name: str) -> type[CostClassifier]:
    """Return the classifier that the command line's ``--method`` calls by this name."""
    return look_up(name, "method", METHODS)


def make_method(name: str, **params: object) -> CostClassifier:
    """Build the named method, with those of ``params`` that it has and that are not None."""
    estimator = method_class(name)()
    own = estimator.get_params()
    return estimator.set_params(**{k: v for k, v in params.items() if k in own and v is not None})


def why_costs_are_refused(kind: type[CostClassifier], table: CostTable) -> str | None:
    """Say why a method cannot take these costs, and what to use instead. None means that it can."""
    return kind._why_costs_are_refused(table)  # noqa: SLF001


def make_decision_pipeline(encoder: BaseEstimator, classifier: CostClassifier) -> Pipeline:
    """Join two unfitted steps. Formulas need the raw columns, so the encoder then goes inside."""
    columns = named_columns(classifier).names
    if not columns:
        if type(encoder) is TableEncoder and classifier._takes_typed_columns:  # noqa: SLF001
            encoder = ColumnEncoder(**encoder.get_params(deep=False))
        return Pipeline([("encoder", encoder), ("model", classifier)])
    if not isinstance(encoder, TableEncoder):
        raise _columns_hidden_by(encoder, columns)
    classifier.set_params(encoder=encoder)
    return Pipeline([("encoder", "passthrough"), ("model", classifier)])


def with_column_types(
    estimator: BaseEstimator, rows: Rows
) -> tuple[BaseEstimator, TableEncoder | None]:
    """Return a clone that reads columns as a fit on all rows would, and that fit's encoder if any.

    Left to itself, a fold might keep a row counter that it sees only part of, or lack the missing
    value that calls for encoding. Types do not depend on the labels, so this leaks nothing.
    """
    model, found = clone(estimator), None
    for reader in _readers_of_raw_input(model):
        if isinstance(reader, TableEncoder):
            encoder = reader
        elif (own := reader._make_encoder(rows.X)) is not None:  # noqa: SLF001
            encoder = reader.encoder = own
        else:
            continue
        found = copy.copy(encoder).fit(rows.X, rows.codes)  # A clone would not keep free text.
        encoder.set_params(types=found.types_)
    return model, found


def _readers_of_raw_input(model: BaseEstimator) -> list[TableEncoder | CostClassifier]:
    """Find the costspan estimators inside a model that get the user's X as it is."""
    is_classifier = isinstance(model, CostClassifier)
    if isinstance(model, TableEncoder):
        return [model]
    if is_classifier and (model.encoder or not wraps_estimator(model)):
        return [model]
    if isinstance(model, Pipeline):
        inside = meta.flat_steps(model)[:1]
    else:
        passes_on = is_classifier or meta.is_vote_or_stack(model) or meta.is_search(model)
        inside = meta.parts(model) if passes_on else []
    return [reader for part in inside for reader in _readers_of_raw_input(part)]


def _replace_classifier(pipeline: Pipeline, classifier: CostClassifier) -> Pipeline:
    """Copy a fitted pipeline, and end it in a classifier that ``with_costs`` has returned.

    If the new costs or limits name a column, an encoder that came before the classifier moves
    inside it.
    """
    *earlier, (name, last) = pipeline.steps
    *transformers, before = meta.flat_steps(pipeline)
    new = set(classifier.policy_.named_columns.names) - set(before.policy_.named_columns.names)
    if new and transformers:
        encoder, *others = transformers
        if others or not isinstance(encoder, TableEncoder) or classifier.encoder_ is not None:
            raise _columns_hidden_by(transformers[-1], sorted(new))
        earlier = [(step, "passthrough") for step, _ in earlier]
        classifier.set_params(encoder=TableEncoder(**encoder.get_params(deep=False)))
        classifier.encoder_, classifier.n_features_in_ = encoder, encoder.n_features_in_
        classifier.feature_names_in_ = encoder.feature_names_in_
        classifier.policy_ = replace(classifier.policy_, reader=reader_for(encoder))
    elif isinstance(last, Pipeline):
        classifier = _replace_classifier(last, classifier)
    changed = copy.copy(pipeline)
    changed.steps = [*earlier, (name, classifier)]
    forget_saved_costs(changed)
    return changed


def _columns_hidden_by(step: BaseEstimator, columns: list[str]) -> InputError:
    return InputError(
        f"The cost formulas or the limits name {listing(columns)}, but {type(step).__name__} comes "
        f"before the classifier. {OWN_UNITS}"
    )


def _classifier_has(name: str) -> Callable[[Pipeline], bool]:
    return lambda pipeline: hasattr(meta.last_step(pipeline), name)


class DecisionPipeline(DecisionMethods, Pipeline):
    """A pipeline that has the methods and the fitted attributes of the classifier at its end."""

    @available_if(_classifier_has("predict"))
    def predict(self, X: Features, **params: object) -> Array:
        """Return the action for each row."""
        return super().predict(read_for_first_step(meta.flat_steps(self), X), **params)

    @available_if(_classifier_has("predict_proba"))
    def predict_proba(self, X: Features, **params: object) -> Array:
        """Return each class's probability."""
        return super().predict_proba(read_for_first_step(meta.flat_steps(self), X), **params)

    @available_if(_classifier_has("decision_function"))
    def decision_function(self, X: Features, **params: object) -> Array:
        """Return a score that favours the action for ``classes_[1]``, or minus each one's cost."""
        return super().decision_function(read_for_first_step(meta.flat_steps(self), X), **params)

    decide = available_if(_classifier_has("decide"))(DecisionMethods.decide)
    explain = available_if(_classifier_has("explain"))(DecisionMethods.explain)
    monitor = available_if(_classifier_has("monitor"))(DecisionMethods.monitor)

    @available_if(_classifier_has("flag_score"))
    def flag_score(self, X: Features) -> Array:
        """Return a score that is positive exactly where a row is flagged."""
        return meta.last_step(self).flag_score(self._transform_for_classifier(X))

    @available_if(_classifier_has("break_even_ratio"))
    def break_even_ratio(self, X: Features) -> Array:
        """Return the ratio of the costs above which flagging each row pays."""
        return meta.last_step(self).break_even_ratio(self._transform_for_classifier(X))

    @available_if(_classifier_has("depends_on_cost"))
    def depends_on_cost(self, X: Features) -> Array:
        """Mark the rows whose best action changes within the range of the costs."""
        return meta.last_step(self).depends_on_cost(self._transform_for_classifier(X))

    @available_if(_classifier_has("with_costs"))
    def with_costs(
        self, fn_cost: Cell | None = None, fp_cost: Cell | None = None, **changes: object
    ) -> Self:
        """Return a copy that decides for other costs, limits or prevalence, without refitting."""
        classifier = meta.last_step(self).with_costs(fn_cost, fp_cost, **changes)
        return _replace_classifier(self, classifier)

    def _transform_for_classifier(self, X: Features) -> Any:
        return FittedModel.from_estimator(self).transform(X)

    def __getattr__(self, name: str) -> Any:
        is_fitted_attribute = name.endswith("_") and not name.startswith("_")
        if is_fitted_attribute or name in ("probability_of", "break_even_of"):
            return getattr(meta.last_step(self), name)
        raise AttributeError(f"This pipeline, and the classifier at its end, have no {name!r}.")
