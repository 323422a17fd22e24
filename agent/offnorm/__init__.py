"""A monitoring agent for industrial gateways."""
