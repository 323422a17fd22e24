"""Live detection: views, baselines and confirmation."""
