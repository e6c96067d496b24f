"""Data as users hold it: numbers, tables, labels, censored values and histograms."""
