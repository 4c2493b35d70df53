"""`scheduler-nova`, which runs in place of nova-scheduler. Only `inside/` imports Nova.

`choosing` answers Nova's requests, and `following` keeps the ledger equal to Placement.
"""
