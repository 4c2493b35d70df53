"""Drains, evacuations and rebalances: previewed, started, cancelled and carried on."""
