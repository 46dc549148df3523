"""The probability model behind :class:`costspan.CostSpanClassifier`, held as plain arrays."""
