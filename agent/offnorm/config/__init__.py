"""TOML to frozen, typed settings."""
