"""What the engine knows: the fleet, its allocations and groups, and the caches over them."""
