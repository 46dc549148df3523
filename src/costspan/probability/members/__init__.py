"""The members of the default, with a module for each kind. Each is a ``task.Learner``."""
