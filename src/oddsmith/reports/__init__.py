"""Numbers first, as plain data; then their rendering."""
