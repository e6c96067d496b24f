"""What every other package shares: errors, the options of long calls, and printed results."""
