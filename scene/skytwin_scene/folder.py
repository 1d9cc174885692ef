"""A HUGE-Bench scene folder. Users assemble these by hand, so any file may be missing."""

from pathlib import Path
from typing import Literal

from skytwin_core.geometry.georeference import Georeference, read_terra_metadata
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.annotations import Landmark, Outline
from skytwin_scene.annotations_csv import read_point_rows, read_points
from skytwin_scene.scene import Scene

MESH_FILE = "terra_ply/simplified_mesh.obj"

_OUTLINE_FOLDERS: dict[str, Literal["building", "road", "region"]] = {
    "building_coords": "building",
    "road_coords": "road",
    "farm_coords": "region",
}
_FOLDERS = ("3dgs_ply", "terra_ply", "location_gen", *_OUTLINE_FOLDERS)


def is_huge_bench_scene(folder: Path) -> bool:
    return any((folder / name).is_dir() for name in _FOLDERS)


def read_huge_bench_scene(folder: Path) -> Scene:
    folder = folder.resolve()
    # The mesh's metadata defines the scene frame. The splats' describes their raw export only.
    metadata = _first_present(folder, "terra_ply/metadata.xml")
    landmarks = _first_present(
        folder, "location_gen/landmark_merged.txt", "location_gen/landmark_merged_s.txt"
    )
    return Scene(
        name=folder.name,
        source=str(folder),
        splats_path=_first_present(folder, "3dgs_ply/point_cloud_utm50.ply"),
        mesh_path=_first_present(folder, MESH_FILE),
        georeference=_read_georeference(metadata) if metadata else None,
        landmarks=_read_landmarks(landmarks) if landmarks else (),
        outlines=tuple(
            Outline(path.stem, kind, tuple(read_points(path)))
            for name, kind in _OUTLINE_FOLDERS.items()
            for path in sorted((folder / name).glob("[!.]*.[tT][xX][tT]"))
        ),
    )


def _first_present(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)


def _read_georeference(path: Path) -> Georeference:
    georeference = Georeference(*read_terra_metadata(path))
    georeference.check(path)
    return georeference


def _read_landmarks(path: Path) -> tuple[Landmark, ...]:
    rows = read_point_rows(path)
    for label, position_m in rows:
        if not label:
            raise SkyTwinError(f"{path}: the landmark at {position_m} has no label. Add its name.")
    return tuple(Landmark(*row) for row in rows)
