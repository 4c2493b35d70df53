"""A whole cell on one machine, for `conductor dev` and `conductor demo`."""
