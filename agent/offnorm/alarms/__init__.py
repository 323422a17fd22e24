"""The book of alarms, which alone knows what is standing, with its events and orders."""
