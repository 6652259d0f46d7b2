"""What the stored results say: pass rates, trends, regressions and their likely causes."""
