"""One scheduler for the daemon and replay: readings and orders in, changes to commit out."""
