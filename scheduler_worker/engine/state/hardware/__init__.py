"""Hosts' NUMA nodes, threads, huge pages and devices, and what is held of them."""
