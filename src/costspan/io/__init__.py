"""Reading tables, encoding them, and saving models."""
