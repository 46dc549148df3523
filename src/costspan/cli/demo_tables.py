"""Generate the tables of ``costspan demo``. No row describes a real person or payment.

Each function draws columns that depend on each other, as real ones do, and then draws the label
from a known model of them. The label is the last column.
"""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.random import Generator

from costspan.arrays import Array

_PAYMENTS_A_DAY = 200


def customers(rng: Generator, count: int) -> pl.DataFrame:
    """Draw a phone company's customers, and whether each left within a year."""
    contract = rng.choice(["monthly", "one year", "two years"], count, p=[0.55, 0.25, 0.2])
    is_monthly = contract == "monthly"
    months = np.ceil(rng.gamma(np.where(is_monthly, 1.1, 2.8), 15)).clip(max=96).astype(int)
    internet = rng.choice(["none", "DSL", "fibre"], count, p=[0.2, 0.35, 0.45])
    has_fibre = internet == "fibre"
    fee = (22 + 30 * (internet == "DSL") + 58 * has_fibre) * rng.lognormal(0, 0.18, count)
    annoyance = rng.gamma(1.2, 1, count)
    rating = np.round(9 - 1.3 * annoyance + rng.normal(0, 1.2, count)).clip(0, 10).astype(int)
    pays_by = rng.choice(["direct debit", "card", "invoice"], count, p=[0.45, 0.3, 0.25])
    log_odds = -2.2 + 1.4 * is_monthly - 0.5 * np.log(months / 12) + 0.7 * annoyance
    log_odds += 0.7 * has_fibre * is_monthly + 0.5 * (pays_by == "invoice") - 1
    columns = {
        "customer_id": _identifiers(rng, "C", count),
        "contract": contract,
        "months": months,
        "internet": internet,
        "monthly_fee": fee.round(2),
        "pays_by": pays_by,
        "support_calls": rng.poisson(annoyance),
        "rating": _with_missing(rng, rating, 0.4),
        "left": _happens(rng, log_odds).astype(int),
    }
    return pl.DataFrame(columns)


def loans(rng: Generator, count: int) -> pl.DataFrame:
    """Draw loans that a bank granted, and whether each was repaid."""
    age = (19 + rng.gamma(2.2, 8.5, count)).clip(max=75).astype(int)
    employed = ((age - 18) * rng.beta(1.5, 3, count)).astype(int)
    income = 2100 * (1 + employed) ** 0.18 * rng.lognormal(0, 0.35, count)
    amount = (2.2 * income * rng.lognormal(0, 0.7, count)).clip(500, 60_000).round(-2)
    months = np.take([12, 24, 36, 48], np.digitize(amount, [3000, 7000, 14_000]))
    owns_home = _happens(rng, (age - 42) / 9)
    strain = rng.normal(size=count)
    missed = rng.poisson(np.exp(strain - 1.4))
    log_odds = -1.3 + 1.1 * strain + 0.3 * missed + 5 * amount / months / income
    log_odds -= 0.55 * np.log1p(employed) + 0.4 * owns_home + 0.7
    columns = {
        "application_id": _identifiers(rng, "A", count),
        "amount": amount.astype(int),
        "months": months,
        "purpose": rng.choice(["car", "furniture", "repairs", "education"], count),
        "monthly_income": _with_missing(rng, income.round(-1).astype(int), 0.05),
        "years_employed": employed,
        "housing": np.where(owns_home, "owns", "rents"),
        "missed_payments": missed,
        "old_score": (640 - 45 * strain + rng.normal(0, 40, count)).round().astype(int),
        "age": age,
        "outcome": np.where(_happens(rng, log_odds), "default", "repaid"),
    }
    return pl.DataFrame(columns)


def patients(rng: Generator, count: int) -> pl.DataFrame:
    """Draw patients who had a first test, and whether each proved to have cancer."""
    age = rng.integers(50, 81, count)
    smoking = rng.choice(["never", "former", "current"], count, p=[0.4, 0.35, 0.25])
    pack_years = np.where(smoking == "never", 0, rng.gamma(3, 9, count)).astype(int)
    has_history = rng.random(count) < 0.15
    is_ill = _happens(rng, -3.6 + 0.05 * (age - 65) + 0.035 * pack_years + 0.6 * has_history)
    columns = {
        "patient_id": _identifiers(rng, "P", count),
        "age": age,
        "sex": rng.choice(["female", "male"], count),
        "smoking": smoking,
        "pack_years": pack_years,
        "family_history": np.where(has_history, "yes", "no"),
        "nodule_mm": rng.lognormal(1.4 + 0.85 * is_ill, 0.5).round(1),
        "marker": _with_missing(rng, rng.lognormal(0.8 + 0.8 * is_ill, 0.6).round(2), 0.1),
        "diagnosis": np.where(is_ill, "cancer", "healthy"),
    }
    return pl.DataFrame(columns)


def payments(rng: Generator, count: int, first_day: str = "2025-03-01") -> pl.DataFrame:
    """Draw some days of payments, and whether each was a fraud. Every sixth day has an attack."""
    day = np.arange(count) // _PAYMENTS_A_DAY
    is_card = rng.random(count) < 0.7
    is_fraud = rng.random(count) < np.where(day % 6 == 2, 0.12, 0.03)
    columns = {
        "payment_id": _identifiers(rng, "T", count),
        "day": np.datetime64(first_day) + day,
        "team": np.where(is_card, "cards", "transfers"),
        "staff": np.where(is_card, 8, 3),
        "amount": rng.lognormal(np.where(is_card, 4.6, 5.5) + 0.3 * is_fraud, 1.1).round(2),
        "hour": rng.normal(14 + 6 * is_fraud, 4.5).astype(int) % 24,
        "account_days": np.ceil(rng.lognormal(6 - 1.6 * is_fraud, 1.2)).astype(int),
        "abroad": np.where(_happens(rng, 1.8 * is_fraud - 2.3), "yes", "no"),
        "failed_attempts": rng.poisson(0.15 + 0.7 * is_fraud),
        "fraud": is_fraud.astype(int),
    }
    return pl.DataFrame(columns)


_TABLES: dict[str, tuple[Callable[[Generator, int], pl.DataFrame], int]] = {
    "churn": (customers, 6000),
    "campaign": (customers, 6000),
    "credit": (loans, 4000),
    "screening": (patients, 5000),
    "fraud": (payments, 30 * _PAYMENTS_A_DAY),
}


def tables_for(name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return a job's labelled rows, and as many new rows without labels."""
    (draw, count), rng = _TABLES[name], np.random.default_rng(0)
    labelled = draw(rng, count)
    new = payments(rng, count, "2025-04-01") if draw is payments else draw(rng, count)
    return labelled, new.drop(labelled.columns[-1])


def _happens(rng: Generator, log_odds: Array) -> Array:
    return rng.logistic(log_odds) > 0


def _identifiers(rng: Generator, prefix: str, count: int) -> list[str]:
    return [f"{prefix}{number:07d}" for number in rng.choice(10**7, count, replace=False)]


def _with_missing(rng: Generator, values: Array, share: float) -> pl.Series:
    return pl.Series(values).set(pl.Series(rng.random(len(values)) < share), None)
