"""A file for each kind of member of the default. Each follows ``learner.Learner``."""
