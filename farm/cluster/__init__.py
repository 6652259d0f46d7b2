"""Running cases on Ray: one holder for each device, and executors that come and go."""
