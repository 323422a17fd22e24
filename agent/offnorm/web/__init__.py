"""The report and the local page."""
