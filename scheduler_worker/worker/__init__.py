"""The worker: take a batch of requests, decide them, commit, and publish."""
