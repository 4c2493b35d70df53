"""Drains and evacuations: previewed, started and cancelled, and carried on by any conductor."""
