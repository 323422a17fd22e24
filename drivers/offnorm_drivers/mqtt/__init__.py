"""MQTT connections and sensor input."""
