"""Judging estimators by refitting them."""
