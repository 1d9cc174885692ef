"""The `skytwin scene` commands."""
