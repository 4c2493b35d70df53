"""A whole cell on one machine, for `conductor dev` and `conductor demo`."""


class StackError(Exception):
    """The stack could not start."""
