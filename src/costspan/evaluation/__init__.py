"""Judging estimators: estimate, evaluate and compare."""
