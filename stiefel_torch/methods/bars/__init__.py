"""The model that learns from whole bars, and its baselines."""
