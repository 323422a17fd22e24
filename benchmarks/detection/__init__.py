"""How well faults are caught, on labelled series and on simulated machines."""
