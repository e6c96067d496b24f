"""`regress` and its results."""
