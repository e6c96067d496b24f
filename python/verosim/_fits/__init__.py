"""`fit`, `mle`, `fit_many` and `toys`, and all their results."""
