"""Classification by likelihood ratio, and its error rates."""
