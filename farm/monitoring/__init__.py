"""Watching a store: Prometheus metrics, the dashboard, and the servers around them."""
