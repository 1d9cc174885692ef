"""A collision mesh from splats alone. See docs/reference/meshes.md."""

from skytwin_scene.meshing.pipeline import derive_mesh
from skytwin_scene.meshing.save import add_derived_mesh

__all__ = ["add_derived_mesh", "derive_mesh"]
