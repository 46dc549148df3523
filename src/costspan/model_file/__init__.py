"""The model file: its container, its schema, and a migration from each older version."""
