"""Finds changes in plain numbers. Nothing here knows of runs, cases or storage."""
