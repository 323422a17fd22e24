"""All SQL: readings, alarm state and the outbox."""
