"""Find the columns that give the label away: those that alone tell the classes apart.

For each class, a column is given the best rule of a simple kind: a range of its numbers, a set of
its categories, or a few words that mark its texts. The rule is judged by its balanced error, which
is the mean of the share of the class that it misses and the share of the other rows that it takes.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from costspan.arrays import Array, dense, is_sparse
from costspan.model_selection.rows import take
from costspan.preprocessing.cells.reading import leaving_out
from costspan.preprocessing.column_sampler import Columnar, to_comparable
from costspan.preprocessing.typed_columns import TypedColumns

_MOST_ERROR = 0.04  # The best single columns of well-known honest tables have about 7%.
_ENOUGH = 5  # With fewer rows for each class or value, a clean split may well be chance.
_MOST_ROWS = 5000  # Of each class.
_MOST_WORDS = 8  # Honest text, such as spam, can be told apart too, but by many more.
_MOST_CLASSES = 50  # With more, y is an amount that some other estimator will learn.


def find_leaks(X: Columnar, names: Sequence[str], labels: Array) -> dict[str, str]:
    """Return a sentence for each likely leak among the columns of X, under its name."""
    _, codes, counts = np.unique(labels.astype(str), return_inverse=True, return_counts=True)
    if not 2 <= len(counts) <= _MOST_CLASSES or counts.min() < _ENOUGH:
        return {}
    classes, rng = np.arange(len(counts)), np.random.default_rng(0)
    rows = np.hstack([rng.permutation(np.flatnonzero(codes == k))[:_MOST_ROWS] for k in classes])
    cells = X.values[rows] if isinstance(X, TypedColumns) else to_comparable(take(X, rows))
    members = codes[rows] == classes[:, None]
    candidates = np.arange(cells.shape[1])
    if is_sparse(cells):  # A column must have entries for most of some class.
        filled = members.astype(float) @ (cells != 0) / members.sum(axis=1, keepdims=True)
        candidates, cells = np.flatnonzero(filled.max(axis=0) > 0.5), cells.tocsc()
    # Half an error is added on each side, since a few rows can be lucky.
    doubt = (0.5 / members.sum(axis=1) + 0.5 / (~members).sum(axis=1)) / 2
    leaks, texts = {}, X.texts if isinstance(X, TypedColumns) else {}
    for j in candidates.tolist():
        column = dense(cells[:, [j]]).ravel()
        if j in texts:
            has_word = texts[j].weights_of(column).sign()
            errors = np.array(
                [min(_word_error(has_word, own), _word_error(has_word, ~own)) for own in members]
            )
        else:
            errors = _balanced_errors(column, members)
        if (is_exact := errors.max() < 1e-9) or (errors + doubt).max() <= _MOST_ERROR:
            but = "" if is_exact else " with few exceptions"
            leaks[names[j]] = (
                f"Column {names[j]!r} alone separates the classes{but}, which usually means that "
                "it leaks the label."
            )
    return leaks


def leak_notices(leaks: dict[str, str]) -> list[str]:
    """Add the remedy to each sentence of :func:`find_leaks`."""
    return [
        f"{sentence} If it is not known when deciding, or was made from these labels, leave it "
        f"out, as with {leaving_out(name)}."
        for name, sentence in leaks.items()
    ]


def _balanced_errors(cells: Array, members: Array) -> Array:
    """Return each class's least error. ``members`` marks its rows, in (n_classes, n_rows)."""
    values, index = np.unique(cells, return_inverse=True)  # NaN is one value, and sorts last.
    errors = []
    for own in members:
        inside, outside = (np.bincount(index[side], minlength=len(values)) for side in (own, ~own))
        worth = inside / own.sum() - outside / (~own).sum()
        known = len(values) - int(values[-1] != values[-1])
        best = max(_best_range(sign * worth, known) for sign in (1, -1))
        if _ENOUGH * len(values) <= len(cells):
            # A category that one row of the class has won for it would not catch another.
            is_taken = (worth > 0) & ((inside > 1) | (outside == 0))
            best = max(best, worth[is_taken].sum())
        errors.append((1 - best) / 2)
    return np.array(errors)


def _word_error(has_word: csr_array, members: Array) -> float:
    """Return the error of taking the rows that have any of a few words, chosen greedily."""
    worth = np.where(members, 1 / members.sum(), -1 / (~members).sum())
    is_left = np.ones(len(members), bool)
    for _ in range(_MOST_WORDS):
        gains = (worth * is_left) @ has_word * ((members & is_left) @ has_word >= _ENOUGH)
        if gains.max(initial=0) <= 0:
            break
        is_left[has_word[:, [gains.argmax()]].nonzero()[0]] = False
    return (1 - worth[~is_left].sum()) / 2


def _best_range(worth: Array, known: int) -> float:
    """Return the greatest sum over a range of the first ``known`` values, and any of the rest."""
    sums = np.r_[0.0, worth[:known].cumsum()]
    return float((sums - np.minimum.accumulate(sums)).max() + worth[known:].clip(0).sum())
