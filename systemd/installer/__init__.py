"""What install.sh runs. It uses only the standard library, and relies on neither version."""
