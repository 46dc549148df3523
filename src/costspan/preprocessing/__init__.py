"""Turn data frames and dicts into typed columns and numeric features."""
