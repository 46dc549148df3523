"""A file per method, each a thin adapter on the solver."""
