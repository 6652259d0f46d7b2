"""The model of a case. Nothing here imports torch."""
