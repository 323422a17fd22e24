"""The parts of the daemon that touch threads, the clock and the operating system."""
