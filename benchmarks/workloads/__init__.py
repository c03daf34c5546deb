"""Generated recordings to measure on."""
