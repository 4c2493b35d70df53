"""Other schedulers, run for real on loopback with the standard fleet and requests."""
