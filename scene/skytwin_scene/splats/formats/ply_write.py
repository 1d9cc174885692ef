"""Writing splats and meshes as binary PLY."""

import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from skytwin_core.files.access import written_whole
from skytwin_core.utils.arrays import Floats
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.precision import is_far
from skytwin_scene.splats.data import Splats

_START = "ply\nformat binary_little_endian 1.0\n"
_OUR_COPY = f"{_START}comment SkyTwin made this for a scene folder, and may replace it\n"
_MOST_DIGITS = 12


def splat_header(count: int, sh_count: int, start: str = _START) -> bytes:
    names = ["x", "y", "z", "f_dc_0", "f_dc_1", "f_dc_2"]
    names += [f"f_rest_{index}" for index in range(3 * sh_count - 3)]
    names += ["opacity", "scale_0", "scale_1", "scale_2", "rot_0", "rot_1", "rot_2", "rot_3"]
    properties = "".join(f"property float {name}\n" for name in names)
    return f"{start}element vertex {count}\n{properties}end_header\n".encode()


def splat_rows(splats: Splats) -> Floats:
    from scipy.special import logit

    rest = splats.sh[:, 1:].transpose(0, 2, 1).reshape(len(splats), 3 * splats.sh.shape[1] - 3)
    # Other programs take an infinite logit or logarithm for damage.
    logits = logit(np.clip(splats.opacities, 1e-7, 1 - 1e-7))
    scales = np.log(np.maximum(splats.sigmas_m, 1e-12))
    columns = splats.centres_m, splats.sh[:, 0], rest, logits, scales, splats.wxyz
    return np.ascontiguousarray(np.column_stack(columns), "<f4")


def require_room(path: Path, count: int, sh_count: int) -> None:
    """Raise if the disk has no room for these splats. Call it before a long job."""
    needed, free = count * 4 * (11 + 3 * sh_count), shutil.disk_usage(path.parent).free
    if needed > free:
        raise SkyTwinError(
            f"{path.parent}: {count:,} splats need {needed / 1e9:.1f} GB, and the disk has "
            f"{free / 1e9:.1f} GB free. Make room, or use another disk."
        )


def write_splat_blocks(
    path: Path, blocks: Iterable[Splats], sh_count: int, advance: Callable[[int], object] = int
) -> int:
    """Write a stream of splats as a scene folder's own copy, and return how many there were."""

    def header(count: int) -> bytes:
        # The count is known last, so a comment keeps room for its digits.
        room = "." * (_MOST_DIGITS - len(str(count)))
        return splat_header(count, sh_count, f"{_OUR_COPY}comment {room}\n")

    count = 0
    with written_whole(path) as partial, partial.open("wb") as file:
        file.write(header(count))
        for block in blocks:
            file.write(splat_rows(block).data)
            count += len(block)
            advance(len(block))
        file.seek(0)
        file.write(header(count))
    return count


def write_mesh_ply(path: Path, mesh: Mesh) -> None:
    """Write a mesh as a scene folder's own copy."""
    faces = np.empty(len(mesh.faces), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, mesh.faces
    lines = [f"element vertex {len(mesh.vertices_m)}"]
    kind, dtype = ("double", "<f8") if is_far(mesh.bounds_m) else ("float", "<f4")
    lines += [f"property {kind} {axis}" for axis in "xyz"]
    lines += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
    with written_whole(path) as partial, partial.open("wb") as file:
        file.write((_OUR_COPY + "\n".join(lines) + "\nend_header\n").encode())
        file.write(np.ascontiguousarray(mesh.vertices_m, dtype).data)
        file.write(faces.data)


def is_our_copy(path: Path) -> bool:
    """Return whether one of the writers above made a file.

    A user's backup of one looks the same.
    """
    with path.open("rb") as file:
        return file.read(len(_OUR_COPY)) == _OUR_COPY.encode()
