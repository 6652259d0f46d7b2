"""The profilers that give kernel times."""
