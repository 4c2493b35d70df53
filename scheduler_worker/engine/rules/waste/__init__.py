"""The strategy `least-waste`: what a VM's place would cost the other kinds of VM in the cell."""
