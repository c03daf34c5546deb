"""The measurements. Each function takes a `Bench` and yields rows of the table."""
