"""Keeps an import path that joblib dumps of release 0.1.0 refer to."""

from costspan.probability.sigmoid import Sigmoid

__all__ = ["Sigmoid"]
