"""A plain KVM host: what libvirt says of it, and the agent that reports that to a cell."""
