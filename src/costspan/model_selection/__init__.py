"""Labelled rows, their splits for cross-validation, and fitting any estimator on them."""
