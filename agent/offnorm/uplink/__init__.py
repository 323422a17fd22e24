"""The connection to the central broker."""
