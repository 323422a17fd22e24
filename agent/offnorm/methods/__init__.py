"""The published methods. Arrays in, arrays out."""
