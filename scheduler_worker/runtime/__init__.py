"""What every process has: settings, logs, metrics, probes, retries, IDs and addresses."""
