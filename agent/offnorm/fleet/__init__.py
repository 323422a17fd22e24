"""Every gateway on a broker, as its retained topics show it."""
