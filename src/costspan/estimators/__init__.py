"""The public classifiers, each a thin composition of the parts before it."""
