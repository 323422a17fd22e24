"""Reading exports, and running the engine in virtual time."""
