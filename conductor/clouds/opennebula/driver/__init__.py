"""OpenNebula's scheduler driver: one call from oned in, one plan out. Start at `placing.py`."""
