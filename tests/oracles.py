"""Independent answers to test against, and data to test on."""

import re
from html import unescape
from typing import NamedTuple

import clarabel
import numpy as np
import polars as pl
import scipy.sparse as sp
from scipy.special import expit


class Primal(NamedTuple):
    objective: float
    without_intercept: np.ndarray


def solve_primal(K, signs, margins, bounds):
    """Clarabel on Eq. 8 as written: min ½‖w‖² + Σ u·ξ with y(w·φ + b) ≥ m − ξ and ξ ≥ 0."""
    values, vectors = np.linalg.eigh(K)
    features = vectors[:, values > 1e-12] * np.sqrt(values[values > 1e-12])
    used = bounds > 0
    n, d, y = used.sum(), features.shape[1], signs[used, None]
    P = sp.diags(np.r_[np.ones(d), np.zeros(1 + n)], format="csc")
    A = np.block([[-y * features[used], -y, -np.eye(n)], [np.zeros((n, d + 1)), -np.eye(n)]])
    options = clarabel.DefaultSettings()
    options.verbose = False
    options.tol_gap_abs = options.tol_gap_rel = options.tol_feas = 1e-13
    q, b = (
        np.r_[np.zeros(d + 1), bounds[used]],
        np.r_[-(margins * np.ones(len(K)))[used], np.zeros(n)],
    )
    found = clarabel.DefaultSolver(
        P, q, sp.csc_matrix(A), b, [clarabel.NonnegativeConeT(2 * n)], options
    ).solve()
    return Primal(found.obj_val, features @ found.x[:d])


def objectives(K, signs, margins, bounds, coef, intercept):
    """The primal and dual objectives, after checking feasibility."""
    alpha, products = signs * coef, K @ coef
    assert (alpha >= 0).all() and (alpha <= bounds * (1 + 1e-9) + 1e-14).all()
    assert abs(coef.sum()) <= 1e-9 * bounds.sum()
    hinge = bounds @ np.maximum(margins - signs * (products + intercept), 0)
    return coef @ products / 2 + hinge, (margins * alpha).sum() - coef @ products / 2


def awkward_problem(seed):
    """Few rows, with imbalance, ties, duplicates of either label, low rank and zero weights."""
    rng = np.random.default_rng(seed)
    n, d = rng.integers(6, 45), rng.integers(1, 5)
    X = rng.integers(-1, 2, (n, d)).astype(float) if rng.random() < 0.4 else rng.normal(size=(n, d))
    y = rng.random(n) < expit(rng.choice([0, 2]) * X[:, 0] - rng.choice([0, 2]))
    X[rng.integers(n, size=n // 4)] = X[rng.integers(n, size=n // 4)]
    weight = rng.choice([0, 0.3, 1, 1, 4], n) if rng.random() < 0.6 else np.ones(n)
    y[:2], weight[:2] = (True, False), 1
    return np.c_[X, X[:, 0]], y.astype(int), weight


def logistic_rows(n, seed=0, signal=2.0):
    """Rows, labels and true probabilities."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    chance = expit(signal * (X[:, 0] + X[:, 1] / 2) - 1)
    return X, (rng.random(n) < chance).astype(int), chance


def orders(n=120, seed=0):
    """A small table with an identifier, a date, money, missing values, accents and free text."""
    X, y, _ = logistic_rows(n, seed)
    rng = np.random.default_rng(seed + 1)
    return pl.DataFrame({
        "order_id": [f"{7 * k + 3:05d}" for k in range(n)],
        "placed": (np.datetime64("2024-01-01") + rng.integers(0, 360, n)).astype(str),
        "amount": np.exp(6 + X[:, 0]).round(2),
        "age": [None if k % 17 == 3 else int(40 + 9 * x) for k, x in enumerate(X[:, 1])],
        "channel": rng.choice(["web", "téléphone", "shop"], n),
        "note": [f'asked, "again"\nfor invoice {k}' for k in rng.permutation(n)],
        "outcome": np.where(y, "fraud", "ok"),
    })  # fmt: skip


def findings(estimate):
    """The summary of an estimate, as a notebook shows it."""
    return unescape(re.sub("<.*?>", "", estimate._repr_html_()))


def customers(n, seed=0, slopes=(1.5, -1.0)):
    """Customers with a monthly fee, whether each means to leave, and the probability of that."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n))
    chance = expit(slopes[0] * a + slopes[1] * b - 1.4)
    X = pl.DataFrame({"a": a.round(4), "b": b.round(4), "fee": rng.uniform(20, 110, n).round(2)})
    return X, (rng.random(n) < chance).astype(int), chance
