"""Compilation, threads, clusters and progress: how work runs, not what it computes."""
