"""The check for anomalies: scales of time, learned ranges, proposals and their confirmation."""
