"""Read-only drivers that turn field traffic into blocks of readings."""
