"""Showing results: in the terminal, as files and on the dashboard. Nothing here decides."""
