"""Seeded machines and a Modbus server that can misbehave."""
