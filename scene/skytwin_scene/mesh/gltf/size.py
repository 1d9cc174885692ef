"""The unpacked size of a glTF, which can place one shape a million times in a few bytes each."""

from skytwin_scene.mesh.gltf.document import Json

_ELEMENT_BYTES = 12
"""The size of a position. An index takes a little less once it is read."""
_PART_BYTES = 4096
"""What trimesh keeps for a placed shape, however small."""


def unpacked_bytes(description: Json) -> int:
    """Estimate the size of its arrays, plus a copy of each mesh for every node that places it."""
    arrays = [_ELEMENT_BYTES * abs(each["count"]) for each in description.get("accessors", ())]

    def part_bytes(part: Json) -> int:
        used = [*part["attributes"].values(), *([part["indices"]] if "indices" in part else [])]
        return _PART_BYTES + sum(arrays[index] for index in used)

    meshes = [sum(map(part_bytes, mesh["primitives"])) for mesh in description.get("meshes", ())]
    placed = (meshes[node["mesh"]] for node in description.get("nodes", ()) if "mesh" in node)
    views = (abs(view["byteLength"]) for view in description.get("bufferViews", ()))
    return int(sum(arrays) + sum(placed) + sum(views))
