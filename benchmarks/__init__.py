"""Speed, memory and cost, as ratios to a peer in the same run. See docs/performance.md."""
