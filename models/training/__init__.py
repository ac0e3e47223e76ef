"""Training: one loop, an objective for each method, and optional callbacks. Torch is imported when a run starts."""
