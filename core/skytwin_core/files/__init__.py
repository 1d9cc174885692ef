"""Reading and writing files safely, and the caches on disk."""
