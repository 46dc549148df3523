"""Write the probabilities of the default, or of a classifier of scores, into a graph.

Each function does to tensors what its counterpart in ``probability/`` does to arrays, and rounds
to single precision at the same steps, so that every tree takes the same branches.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, log_expit

from costspan.arrays import Array, dense
from costspan.estimators.default import CostSpanClassifier
from costspan.estimators.scores import LEAST_PROBABILITY, ScoreClassifier
from costspan.export.columns import GraphColumns
from costspan.export.graph import ML, Tensor, column_stack, hstack, last_at_most, where
from costspan.probability.blending import Blend, ClassBlends
from costspan.probability.calendar import PARTS
from costspan.probability.calibration import Sigmoid, Softmax
from costspan.probability.features import IS_MISSING, NUMBER, FeatureMap, TargetEncoding
from costspan.probability.kernel_expansion import Expansion
from costspan.probability.monotone_calibration import MonotoneCurve
from costspan.probability.scalers import BEND, Scaling
from costspan.probability.tree_ensemble import Trees, vote_odds
from costspan.probability.tree_passes import LEAF
from costspan.validation import ROUNDED_SHARE

_AT_MOST = 0  # The mode of a ``TreeEnsemble`` node that tests "less than or equal".


def training_log_proba(
    classifier: CostSpanClassifier | ScoreClassifier, columns: GraphColumns
) -> Tensor:
    """Return log probabilities at training's class shares, of shape (n_rows, n_classes)."""
    positive = classifier.policy_.table.pos_column
    if isinstance(classifier, ScoreClassifier):
        return _from_scores(classifier, columns, positive)
    if isinstance(model := classifier.blend_, ClassBlends):
        return _softmax(model.softmax, [_log_odds(blend, columns) for blend in model.blends])
    return _two_classes(_log_odds(model, columns), positive)


def log_softmax(scores: Tensor) -> Tensor:
    return scores - scores.apply("ReduceLogSumExp", [1])


def _two_classes(log_odds: Tensor, positive: int) -> Tensor:
    return log_expit(log_odds.as_column() * np.array((-1, 1) if positive else (1, -1)))


def _softmax(softmax: Softmax, log_odds: Sequence[Tensor]) -> Tensor:
    return log_softmax(softmax.slope * log_expit(column_stack(log_odds)) + softmax.offsets)


def _from_scores(classifier: ScoreClassifier, columns: GraphColumns, positive: int) -> Tensor:
    inputs = [columns.inputs[name] for name in classifier.columns_]
    for own in inputs:
        own.require()
    scores = [own.numbers for own in inputs]
    if classifier.curves_:
        odds = list(map(_curve, classifier.curves_, scores))
        softmax = classifier.softmax_
        return _two_classes(odds[0], positive) if softmax is None else _softmax(softmax, odds)
    if len(scores) == 1:
        scores.insert(1 - positive, 1 - scores[0])
    proba: Tensor = column_stack(scores)
    is_off = abs(proba.row_sums() - 1) > ROUNDED_SHARE * len(scores)
    is_negative = (proba < 0).astype(float).row_sums() > 0
    columns.notices.refuse(is_off | is_negative, "The scores are not probabilities.")
    return log_softmax(np.log(np.maximum(proba, LEAST_PROBABILITY)))


def _curve(curve: MonotoneCurve, scores: Tensor) -> Tensor:
    return _interpolated(scores, curve.knots[None], curve.log_odds[None]) + curve.beyond(scores)


def _interpolated(values: Tensor, knots: Array, levels: Array) -> Tensor:
    """Apply NumPy's ``interp`` to each column, with its own row of knots and of levels."""
    rises, runs = (np.diff(own, append=own[:, -1:]).ravel() for own in (levels, knots))
    slopes = np.divide(rises, runs, out=np.zeros_like(rises), where=runs > 0)
    below = last_at_most(values, knots)
    beyond = np.maximum(values - below.select_from(knots.ravel()), 0)
    return below.select_from(levels.ravel()) + below.select_from(slopes) * beyond


def _log_odds(blend: Blend, columns: GraphColumns) -> Tensor:
    feature_map = blend.feature_map
    features = columns.matrix if feature_map is None else _features(feature_map, columns.typed)
    standard = _standard(blend.scaling, features)
    odds = [_sigmoid(m.sigmoid, _scores(m.model, blend.scaling, standard)) for m in blend.members]
    if not odds:
        return _sigmoid(blend.sigmoid, _without_missing(standard).row_sums() * 0)
    weights = np.array([member.weight for member in blend.members])
    positive, negative = (
        np.log(np.maximum((expit(sign * column_stack(odds)) * weights).row_sums(), 1e-300))
        for sign in (1, -1)
    )
    return _sigmoid(blend.sigmoid, positive - negative)


def _sigmoid(sigmoid: Sigmoid, scores: Tensor) -> Tensor:
    return sigmoid.slope * scores + sigmoid.offset


def _features(feature_map: FeatureMap, typed: Sequence[Tensor]) -> Tensor:
    """Return the plain features, followed by any target encodings."""

    def source(values: Tensor, level: int) -> Tensor:
        if level in PARTS:
            return PARTS[level].of_days(values)
        return np.isnan(values).astype(float) if level == IS_MISSING else values

    levels = feature_map.levels.tolist()
    sources = [
        source(typed[j], level) for j, level in zip(feature_map.columns, levels, strict=True)
    ]
    for first, second in () if feature_map.date_pairs is None else feature_map.date_pairs:
        sources.append(typed[second] - typed[first])
        levels.append(NUMBER)
    parts: list[Tensor] = []
    if sources:
        plain: Tensor = column_stack(sources)
        parts.append(where(np.array(levels) >= 0, (plain == levels).astype(float), plain))
    if feature_map.target_encoding is not None:
        parts.append(_target_encoded(feature_map.target_encoding, typed))
    return hstack(parts)


def _target_encoded(encoding: TargetEncoding, typed: Sequence[Tensor]) -> Tensor:
    def digits(columns: Array) -> Tensor:
        indices: Tensor = column_stack([typed[j] for j in columns]).astype(np.int64) + 1
        return where(indices < encoding.base, indices, 0)

    count, base, (first, second) = len(encoding.pairs), encoding.base, encoding.pairs.T
    keys = (np.arange(count) * base + digits(first)) * base + digits(second)
    found = last_at_most(keys, encoding.keys[None])
    is_known = (found.select_from(encoding.keys) == keys).astype(float).as_column()
    return (found.select_from(encoding.features).astype(float) * is_known).reshape(0, 2 * count)


def _standard(scaling: Scaling, features: Tensor) -> Tensor:
    """Return the standardised features, with NaN where they are missing."""
    scaled = np.rint(((features - scaling.centre) / scaling.scale).clip(-1e9, 1e9) * 1e9) / 1e9
    scaled = BEND * np.arcsinh(scaled / BEND) if scaling.squashed else scaled
    return where(np.isnan(features), np.nan, _in_single_precision(scaled))


def _in_single_precision(values: Tensor) -> Tensor:
    return values.astype(np.float32).astype(float)


def _without_missing(standard: Tensor) -> Tensor:
    return where(np.isnan(standard), 0, standard)


def _scores(model: object, scaling: Scaling, standard: Tensor) -> Tensor:
    if isinstance(model, Trees):
        total = _tree_sums(model, standard)
        return vote_odds(total, model.smoothing) if model.votes else total
    assert isinstance(model, Expansion)
    X = _without_missing(standard)
    if model.ranked:
        X = _in_single_precision(_interpolated(X, scaling.knots, scaling.levels))
    total = (X * model.linear).row_sums() + model.intercept
    if not model.coef.size:
        return total
    vectors = dense(model.vectors).astype(float)
    centre = vectors.mean(axis=0)  # It keeps the distances from cancelling away.
    X, vectors = (X if model.curved is None else X.columns(model.curved)) - centre, vectors - centre
    norms = (X * X).row_sums().as_column() + np.square(vectors).sum(axis=1)
    closeness = np.minimum(X @ (2 * vectors.T) - norms, 0)
    for gamma, coef in zip(model.gammas, model.coef, strict=True):
        total = total + (np.exp(gamma * closeness) @ coef[:, None]).reshape(-1)
    return total


def _tree_sums(trees: Trees, standard: Tensor) -> Tensor:
    """Add up the leaves by a ``TreeEnsemble``, which numbers its nodes and its leaves apart."""
    is_leaf = trees.feature == LEAF
    roots, stumps = trees.roots[~is_leaf[trees.roots]], trees.roots[is_leaf[trees.roots]]
    constant = trees.value[stumps].sum()  # The operator has no plain form for a lone leaf.
    if not len(roots):
        return _without_missing(standard).row_sums() * 0 + constant
    # Before 1.24, onnxruntime takes a root for a leaf if its children have the same number. So a
    # root's only leaf gets one of the last numbers, which are higher than any node's.
    pairs = trees.children[roots]
    last = pairs[is_leaf[pairs] & ~is_leaf[pairs[:, ::-1]]]
    leaves = np.r_[np.setdiff1d(np.flatnonzero(is_leaf), last), last]
    numbers = (~is_leaf).cumsum() - 1
    numbers[leaves] = np.arange(len(leaves))
    left, right = trees.children[~is_leaf].T
    sums = standard.apply(
        "TreeEnsemble",
        domain=ML,
        n_targets=1,
        tree_roots=numbers[roots].tolist(),
        nodes_featureids=trees.feature[~is_leaf].tolist(),
        nodes_modes=np.full(len(left), _AT_MOST, np.uint8),
        nodes_splits=trees.value[~is_leaf],
        nodes_missing_value_tracks_true=(~trees.missing_right[~is_leaf]).astype(int).tolist(),
        nodes_truenodeids=numbers[left].tolist(),
        nodes_trueleafs=is_leaf[left].astype(int).tolist(),
        nodes_falsenodeids=numbers[right].tolist(),
        nodes_falseleafs=is_leaf[right].astype(int).tolist(),
        leaf_targetids=[0] * len(leaves),
        leaf_weights=trees.value[leaves],
    )
    return sums.reshape(-1) + constant
