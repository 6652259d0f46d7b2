"""The dashboard: the pages that `farm serve` gives, and a track as one file."""
