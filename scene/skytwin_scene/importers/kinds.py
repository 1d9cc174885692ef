"""What survey programs write, by suffix, so that a refusal can name the file and what to do."""

from pathlib import Path

from skytwin_core.utils.errors import SkyTwinError

LAS_SUFFIXES, TIFF_SUFFIXES = (".las", ".laz"), (".tif", ".tiff")
SURVEY_KINDS = {
    **dict.fromkeys(LAS_SUFFIXES, "a survey's point cloud"),
    **dict.fromkeys(TIFF_SUFFIXES, "a TIFF, such as a survey's surface model"),
}
"""Files that are no scene until they have been imported."""

_AS_CLOUD = "Export it as LAS, LAZ or PLY"
_AS_MESH = "Export it as OBJ or glTF"
_UNREAD = {
    ".e57": ("an E57 point cloud", _AS_CLOUD),
    ".pcd": ("a PCL point cloud", _AS_CLOUD),
    ".xyz": ("a point cloud as text", _AS_CLOUD),
    ".pts": ("a point cloud as text", _AS_CLOUD),
    ".pnts": ("a tile of 3D Tiles", _AS_CLOUD),
    ".b3dm": ("a tile of 3D Tiles", _AS_MESH),
    ".osgb": ("an OpenSceneGraph tile", _AS_MESH),
    ".drc": ("a bare Draco file", f"{_AS_MESH}, in which Draco is read"),
    ".fbx": ("an FBX model", _AS_MESH),
    ".dae": ("a COLLADA model", _AS_MESH),
    ".usdz": ("a USD model", _AS_MESH),
    ".mtl": ("the list of an OBJ's materials", "Give the .obj beside it"),
    ".zip": ("an archive", "Unpack it"),
}


def refuse_unread_kind(path: Path) -> None:
    """Raise an error that names a file's kind, if it is one that is known and not read."""
    if (suffix := path.suffix.lower()) in _UNREAD:
        kind, remedy = _UNREAD[suffix]
        raise SkyTwinError(
            f"{path}: this is {kind}, which SkyTwin does not read. "
            f"{remedy}, for `skytwin scene import`."
        )
