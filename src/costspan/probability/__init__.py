"""Rows in, calibrated class probabilities out. Nothing here knows a cost."""
