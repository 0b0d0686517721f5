"""The fitted whole: scoring, and the file format."""
