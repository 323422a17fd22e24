"""Sparkplug B's topics and payloads, for the MQTT driver and the uplink alike."""
