"""Open the joblib dumps and model files of earlier releases. Nothing else needs this package."""
