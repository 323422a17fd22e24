"""Baselines learned at once from past readings, in a process other than the daemon."""
