"""Checking and writing case files, from the operators' rules alone: no device, no tensor."""
