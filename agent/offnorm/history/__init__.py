"""Reading the exports of plant software as histories of readings."""
