"""Turn class probabilities and costs into actions, within limits. No code here sees a feature."""
