"""What a signal is expected to show: at the present load, and at this time of day."""
