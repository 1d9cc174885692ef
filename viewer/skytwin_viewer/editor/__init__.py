"""The scene editor: landmarks, outlines and a scale, clicked onto a scene in a browser."""
