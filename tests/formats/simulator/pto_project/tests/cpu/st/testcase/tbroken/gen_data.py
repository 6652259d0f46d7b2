"""There is nothing to generate."""
