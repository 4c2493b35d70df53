"""Work on the whole ledger at one instant: audit, export and restore."""
