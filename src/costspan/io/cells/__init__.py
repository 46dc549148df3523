"""What the text in a column means: numbers, dates or categories."""
