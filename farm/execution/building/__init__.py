"""Building what is tested: git commits, snapshots of files, and the cache that all builds share."""
