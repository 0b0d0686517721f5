"""Steps that only one of the published methods uses."""
