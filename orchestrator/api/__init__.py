"""The REST API: one route for each operation."""
