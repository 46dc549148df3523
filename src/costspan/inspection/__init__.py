"""Explain why a row got its action."""
