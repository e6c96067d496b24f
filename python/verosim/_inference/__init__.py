"""Tests and comparisons of fits, and the summaries that need no model."""
