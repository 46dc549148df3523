"""Labelled rows: their record, how they are split, and how any estimator is trained on them."""

from costspan.rows.record import Rows

__all__ = ["Rows"]
