"""Results in plain words, for the terminal and as one HTML page."""
