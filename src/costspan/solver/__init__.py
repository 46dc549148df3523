"""Optimisation. Nothing here knows about labels, costs or scikit-learn estimators."""
