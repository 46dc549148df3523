"""Probabilities and costs in, actions out. Nothing here sees a feature."""
