"""The checks. Each takes readings, gives findings and owns its state."""
