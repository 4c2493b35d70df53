"""What a demand needs of nodes and devices, which hosts have it, and where in a host."""
