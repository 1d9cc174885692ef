"""A twin: splats, an aligned mesh, a georeference and named places. Any part may be missing."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from skytwin_core.geometry.georeference import Georeference
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.annotations import Landmark, Outline
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.gltf.up import MeshUp, gltf_up, z_up
from skytwin_scene.mesh.load import read_mesh
from skytwin_scene.sky import Sky
from skytwin_scene.splats.store import SplatStore, open_splats

DEMO = "demo"
"""The source of the built-in town."""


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
    mesh_up: MeshUp | None = "z"
    """The axis that is up in the mesh's file. None is for a lone glTF, which shows it."""
    mesh_rounding_m: float | None = None
    """How far float32 may have moved the survey that the mesh was made from."""
    holes_unknown: bool = False
    """Whether a hole in its mesh is a place that was not seen, and not free air."""
    splats_untrained: bool = False
    """Whether its splats were made from a survey's colours, and not trained on photographs."""

    @property
    def places(self) -> tuple[Landmark, ...]:
        return self.landmarks + self.objects

    @property
    def label(self) -> str:
        """Return its name, with what a reader must know about its pictures."""
        remarks = {"synthetic": self.synthetic, "untrained splats": self.splats_untrained}
        said = ", ".join(remark for remark, holds in remarks.items() if holds)
        return f"{self.name} ({said})" if said else self.name

    def as_flown(self, mesh_digest: str | None) -> "Scene":
        """Return the scene with the geometry that an episode recorded, as far as it can.

        A lone glTF was once read with z up, and the episodes that were flown in it keep that.
        """
        if self.mesh_up is None and self.mesh and mesh_digest not in (None, self.mesh.digest):
            unturned = self._unturned.mesh
            return self._unturned if unturned and unturned.digest == mesh_digest else self
        return self

    @cached_property
    def _unturned(self) -> "Scene":
        return replace(self, mesh_up="z")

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
        from skytwin_scene.splats.formats.ply import is_double

        if self.mesh_path is None:
            return None
        try:
            mesh = read_mesh(self.mesh_path)
            is_float64 = self.mesh_path.suffix.lower() == ".ply" and is_double(self.mesh_path)
            return replace(
                z_up(mesh, self.mesh_up or gltf_up(self.mesh_path, mesh)),
                derived=self.mesh_derived,
                holes_unknown=self.holes_unknown,
                rounding_m=self.mesh_rounding_m or (0.0 if is_float64 else None),
            )
        except SkyTwinError as error:
            return error
