"""For cases that compile something first: source snapshots, a build cache and child processes."""
