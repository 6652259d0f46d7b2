"""Each figure is a ratio measured within one run. `make bench` prints them beside their targets."""
