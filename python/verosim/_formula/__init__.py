"""From a formula's text and a table to a design. formulaic and pandas are imported on first use."""
