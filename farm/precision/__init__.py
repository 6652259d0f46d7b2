"""Whether an output is close enough to its reference, and if not, what the error looks like."""
