"""An import's frame: which way is up, and where on the Earth it lies."""
