"""Whatever scores items, with its losses."""
