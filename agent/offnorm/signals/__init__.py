"""What is worked out once from the readings, for every check: run state and formulas."""
