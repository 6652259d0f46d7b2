"""Trying, on a real card, each thing that the farm assumes of the Ascend software."""
