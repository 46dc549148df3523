"""Files and frames in, typed columns and features out. Nothing here knows a model."""
