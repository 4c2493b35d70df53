"""The conductor: admission, upkeep, the HTTP API and its clients."""
