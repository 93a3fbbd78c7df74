"""The database, on SQLite or PostgreSQL. Each module holds some tables and their queries."""
