"""glTF files: their description, their arrays, their size and their up direction."""
