"""Questions that run the engine and claim nothing: dry runs, capacity and evacuation."""
