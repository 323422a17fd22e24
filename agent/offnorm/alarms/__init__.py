"""The alarm state machine, its events, and the checks that need no learning."""
