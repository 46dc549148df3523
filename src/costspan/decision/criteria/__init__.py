"""A file for each criterion. Each follows ``costs.Criterion``, and is named in the catalogue."""
