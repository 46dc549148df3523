"""Parameters that mean the same everywhere are described once, and copied into each docstring."""

import inspect
import re
from collections.abc import Callable
from typing import TypeVar

Documented = TypeVar("Documented", bound=Callable[..., object])

_GLOSSARY = """
X : array, sparse matrix or data frame of shape (n_rows, n_features)
    The features.
y : array-like of shape (n_rows,)
    The labels.
fn_cost : float, (low, high), frozen scipy.stats distribution, CostSamples or str
    The cost of missing a positive. Text is a formula of unknowns and columns: ``"loss * amount"``.
fp_cost : float, (low, high), frozen scipy.stats distribution, CostSamples or str
    The cost of a false alarm, in the same unit.
tp_cost : float, (low, high), frozen scipy.stats distribution, CostSamples or str
    The cost of catching a positive; negative for a gain.
tn_cost : float, (low, high), frozen scipy.stats distribution, CostSamples or str
    The cost of passing a negative; negative for a gain.
cost_table : dict or None
    In place of those four: each action's cost under each class, or one cost for all classes, in
    the same forms. For example ``{"lend": {"bad": "amount", "good": 0}, "refer": 50}``.
unknowns : dict or None
    The range of each unknown in the formulas. It has one true value for all rows.
criterion : {"expected", "worst", "regret"}
    What to minimise: the cost at the central costs, the largest cost anywhere in their range, or
    the largest excess there over the best rule for the true costs.
prevalence : float, dict or None
    The share of positive rows, or of each class, where the model will be used, if it differs from
    the data's.
capacity : int, float, dict or None
    The most rows that may be flagged or, as in ``{"call": 150}``, get an action. A count goes to
    the rows of each call that gain most. A share, such as 0.05, is a cut learned in training.
volume : int or None
    The rows in one period of use, for which counts and budgets are meant. None is as many as in
    the data.
min_recall : float or None
    A promise to flag at least this share of new positives. Rows are set aside to prove it.
max_false_alarm_rate : float or None
    A promise to flag at most this share of new negatives.
confidence : float
    The chance that the promises hold; 0.95 by default.
limits : list or None
    Any number of :class:`Capacity`, :class:`Budget`, :class:`Require`, :class:`Forbid`,
    :class:`Promise` and :class:`Parity`. The keywords above are short forms of these.
pos_label : label or None
    The label to flag. None is the later of the two in sorted order.
sample_weight : array-like of shape (n_rows,) or None
    Multiplies each row's costs. Weights that go with the label shift the probabilities, as in
    scikit-learn; a cost formula does not.
groups : array-like of shape (n_rows,) or None
    Rows of one group stay on the same side of every split.
time : array-like of shape (n_rows,) or None
    Numbers or dates. Only rows later than all of a split's training rows are tested.
observed_under : action or None
    The one action after which a label shows the row's true class, such as no call or an approved
    loan. ``taken`` and a control group need it.
taken : array-like of shape (n_rows,) or None
    The action that each row really got. Only the labels of the rows that got ``observed_under`` are
    then used to train and to count costs, and the other rows may lack a label.
chance : array-like of shape (n_rows,), float or None
    The probability of the action that each row got. A true label stands for 1 / ``chance`` rows.
recommended : array-like of shape (n_rows,) or None
    The action that each row would have got without a control group. It tells which rows are
    comparable when the effects of several actions are measured.
against : array-like, fitted model, dict or None
    Another system's decisions or scores for each row, a fitted model, or a dict of them under the
    systems' names. Each joins the alternatives by which the model is judged. A model is compared
    only on rows that neither it nor this one was trained on.
encoder : TableEncoder or None
    Turns X into numbers. With None, a frame that has text, categories, dates or missing values gets
    ``TableEncoder()``, and arrays and complete numeric frames are used as they are.
cv : int, splitter or list of (train, test) indices
    The validation splits, or their number.
n_jobs : int or None
    The number of threads; None is all cores. Results do not depend on it.
random_state : int, RandomState or None
    Seeds the splits and every other random choice.
verbose : int
    Whether to show a progress bar.
kernel : {"rbf", "linear", "poly", "precomputed"}
    The kernel function.
C : float, sequence of floats or None
    The penalty on errors. A number is fixed, a sequence is searched, and None searches Liu and
    Zhou's grid.
gamma : float, sequence of floats or None
    The kernel width, fixed or searched like ``C``.
degree : int
    The polynomial kernel is ``(gamma x·z + coef0) ** degree``.
coef0 : float
    The polynomial kernel's constant.
tol : float
    The optimality violation at which the solver stops, as in LIBSVM.
max_iter : int or None
    The most pair updates per fit. None is 500 per row, and at least 500,000.
cache_size : float
    Megabytes for kernel values.
total : float
    C+ plus C−, the penalties on the errors of the two classes.
estimate : Estimate
    From :func:`costspan.estimate_cost` or :func:`costspan.evaluate`.
n_bins : int
    The number of bins, each with about as many rows.
ax : matplotlib Axes or None
    Where to draw. None makes a new figure.
"""
_ENTRIES = {entry.split(" : ")[0]: entry for entry in re.split(r"\n(?=\S)", _GLOSSARY.strip())}
_ATTRIBUTES = {
    "$fitted_attributes": """
classes_ : ndarray of shape (n_classes,)
    The labels, in sorted order.
pos_label_ : label
    Of two classes, the one that is flagged.
actions_ : ndarray of shape (n_actions,)
    What ``predict`` can return: the table's actions, or else the classes.
span_ : CostSpan or None
    The costs that the model decides for, if they are just two plain errors.
policy_ : DecisionPolicy
    The rule that turns probabilities into actions. An SVM has no probabilities, so its policy
    only holds its costs.
encoder_ : TableEncoder or None
    The fitted encoder, if X was encoded.
group_size_ : float
    The size of the group that a training row was in, on average. It is 1 without ``groups``.
""",
    "$svm_attributes": """
C_, gamma_ : float
    The chosen parameters. ``gamma_`` is None for kernels without a width.
cv_results_ : dict
    The held-out cost of each candidate; empty if nothing was searched.
support_ : ndarray of shape (n_support,)
    The training rows that are support vectors.
dual_coef_ : ndarray of shape (n_members, n_support)
    Their signed coefficients.
intercept_ : ndarray of shape (n_members,)
    Each member's constant.
n_iter_ : int
    The solver's steps in the final fit.
""",
}


def with_shared_parameters(target: Documented) -> Documented:
    """Replace ``$shared_parameters`` by each parameter that the docstring leaves undescribed."""
    if target.__doc__ is None:  # Python was started with -OO.
        return target
    text = inspect.cleandoc(target.__doc__)
    headings = re.findall(r"(?m)^([\w, ]+) : ", text.partition("$shared_parameters")[0])
    described = {name for heading in headings for name in heading.split(", ")}
    names = [name for name in inspect.signature(target).parameters if name not in described]
    shared = "\n".join(_ENTRIES[name] for name in names if name in _ENTRIES)
    for placeholder, entries in {"$shared_parameters": shared, **_ATTRIBUTES}.items():
        text = text.replace(placeholder, entries.strip())
    target.__doc__ = text
    return target
