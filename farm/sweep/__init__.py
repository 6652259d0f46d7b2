"""One sweep from end to end: what to run, which attempts count, and how it went."""
