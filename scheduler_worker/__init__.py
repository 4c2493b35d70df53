"""The scheduler worker, and the contract, engine, ledger and bus that it shares."""
