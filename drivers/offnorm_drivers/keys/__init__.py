"""Reading config keys from TOML tables, for the drivers and the agent alike."""
