"""Labels and scores in, plain data out. Nothing here fits a model."""
