"""Work out what the text in a column means: numbers, dates or categories."""
