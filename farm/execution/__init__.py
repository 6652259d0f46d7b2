"""Runs one case in this process, and gives its outcome. Nothing here knows of Ray."""
