"""Telling people, in chat or by mail, when a group of regressions opens and when it closes."""
