"""Why a row got its action, and how new rows differ from those of training."""
