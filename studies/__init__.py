"""The experiments of the two sources, rerun on the public API. See docs/studies.md."""
