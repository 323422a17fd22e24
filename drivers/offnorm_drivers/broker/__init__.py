"""A connection to an MQTT broker, for the MQTT driver and the uplink alike."""
