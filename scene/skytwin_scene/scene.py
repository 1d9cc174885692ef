"""A twin: splats, an aligned mesh, a georeference and named places. Any part may be missing."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from skytwin_core.geometry.georeference import Georeference
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.annotations import Landmark, Outline
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.load import read_mesh
from skytwin_scene.sky import Sky
from skytwin_scene.splats.store import SplatStore, open_splats


@dataclass(frozen=True, eq=False)
class Scene:
    """A place to fly in. Its splats and its mesh are loaded on first use."""

    name: str
    source: str
    """What `open_scene` takes to open it again: an absolute path, or `demo`."""
    splats_path: Path | None = None
    mesh_path: Path | None = None
    georeference: Georeference | None = None
    sky: Sky | None = None
    landmarks: tuple[Landmark, ...] = ()
    objects: tuple[Landmark, ...] = ()
    outlines: tuple[Outline, ...] = ()
    synthetic: bool = False
    scaled: bool = True
    """False while its units are a capture's own, and not yet metres."""
    mesh_derived: bool = False
    """Whether its mesh was made from its splats, and so is not a separate measurement."""

    @property
    def places(self) -> tuple[Landmark, ...]:
        return self.landmarks + self.objects

    @cached_property
    def splats(self) -> SplatStore | None:
        return open_splats(self.splats_path) if self.splats_path else None

    @property
    def mesh(self) -> Mesh | None:
        if isinstance(self._mesh, SkyTwinError):
            raise self._mesh
        return self._mesh

    @cached_property
    def _mesh(self) -> Mesh | SkyTwinError | None:
        """Read the mesh once. An error is kept too, or each episode would parse a damaged mesh."""
        try:
            mesh = read_mesh(self.mesh_path) if self.mesh_path else None
        except SkyTwinError as error:
            return error
        return mesh and replace(mesh, derived=self.mesh_derived)
