"""Find how new rows, which have no labels yet, differ from the training rows."""
