"""Holding builds against each other: an A/B comparison, and the bisection of a range of commits."""
