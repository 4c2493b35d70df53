"""An operator's questions about what is there. Each is answered a page at a time."""
