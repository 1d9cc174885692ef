"""Textured glTF meshes, with Draco or without."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyproj import CRS

from skytwin_core.utils.arrays import Floats, Image, Ints, vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.importers.survey.parts import Material, MeshBlock, SurveyFile
from skytwin_scene.importers.survey.sampling import decode_texture
from skytwin_scene.importers.survey.sidecars import reference_beside
from skytwin_scene.mesh.collision import Mesh
from skytwin_scene.mesh.gltf.document import DRACO, Gltf, Json, reading
from skytwin_scene.mesh.gltf.up import gltf_up
from skytwin_scene.mesh.load import open_gltf_mesh, require_mesh_size

_TRIANGLES, _STRIP, _FAN = 4, 5, 6
_EARTH_CENTRED = "EPSG:4978"

_Arrays = dict[str, NDArray[Any]]


def open_gltf_survey(path: Path) -> SurveyFile:
    require_mesh_size(path)
    gltf, reference = open_gltf_mesh(path), reference_beside(path)
    with reading(path):
        centre = gltf.description.get("extensions", {}).get("CESIUM_RTC", {}).get("center", ())
        if any(centre) and reference.offset is None:
            # OpenDroneMap's centre is on its map, at height 0. Cesium's is from the Earth's centre.
            system = reference.system or (CRS(_EARTH_CENTRED) if centre[2] else None)
            reference = replace(reference, system=system, offset=vec3(np.array(centre, float)))
    return SurveyFile(path, lambda: _blocks(gltf, reference.is_z_up), reference, is_float64=False)


def _blocks(gltf: Gltf, is_z_up: bool) -> Iterator[MeshBlock]:
    positions, colours, materials, count = [], [], [], 0
    with reading(gltf.path):
        for part, matrix in gltf.placed_parts():
            if part.get("mode", _TRIANGLES) < _TRIANGLES:
                continue
            arrays, faces = _draco_arrays(gltf, part) or _plain_arrays(gltf, part)
            own = arrays["POSITION"].astype(np.float64) @ matrix[:3, :3].T + matrix[:3, 3]
            if len(faces) and not 0 <= faces.min() <= faces.max() < len(own):
                raise ValueError("a face names a vertex that is not there")
            positions.append(own)
            colours.append(arrays.get("COLOR_0"))
            materials.append(replace(_material(gltf, part, arrays, faces), faces=faces + count))
            count += len(own)
        if not any(len(material.faces) for material in materials):
            raise SkyTwinError(
                f"{gltf.path}: it holds no triangles. Export a point cloud as LAS, LAZ or PLY."
            )
        block = MeshBlock(np.vstack(positions), materials, _vertex_rgb(positions, colours))
    up = "z" if is_z_up else gltf_up(gltf.path, Mesh(block.positions, block.faces))
    yield replace(block, up=np.eye(3)["xyz".index(up)])


def _plain_arrays(gltf: Gltf, part: Json) -> tuple[_Arrays, Ints]:
    used = (name for name in part["attributes"] if name.startswith(("POSITION", "TEX", "COLOR")))
    arrays = {name: gltf.values(part["attributes"][name]) for name in used}
    rows = np.arange(len(arrays["POSITION"]))
    if "indices" in part:
        rows = gltf.values(part["indices"])[:, 0].astype(np.int64)
    if (mode := part.get("mode", _TRIANGLES)) == _TRIANGLES:
        return arrays, rows.reshape(-1, 3)
    faces = np.column_stack([rows[:-2], rows[1:-1], rows[2:]])
    if mode == _FAN:
        faces[:, 0] = rows[0]
    elif mode == _STRIP:
        faces[1::2] = faces[1::2, ::-1]
    return arrays, faces


def _draco_arrays(gltf: Gltf, part: Json) -> tuple[_Arrays, Ints] | None:
    if (packed := part.get("extensions", {}).get(DRACO)) is None:
        return None
    import DracoPy

    content = gltf.view(packed["bufferView"]).tobytes()
    try:
        decoded = DracoPy.decode(content)
    except Exception as error:  # DracoPy raises plain exceptions
        raise ValueError(f"its Draco data does not decode: {error}") from error
    arrays = {
        name: gltf.normalised(
            part["attributes"][name], decoded.get_attribute_by_unique_id(number)["data"]
        )
        for name, number in packed["attributes"].items()
    }
    return arrays, np.asarray(decoded.faces, np.int64).reshape(-1, 3)


def _material(gltf: Gltf, part: Json, arrays: _Arrays, faces: Ints) -> Material:
    own = gltf.description["materials"][part["material"]] if "material" in part else {}
    glossy = own.get("extensions", {}).get("KHR_materials_pbrSpecularGlossiness", {})
    base = own.get("pbrMetallicRoughness", {})
    factor = base.get("baseColorFactor") or glossy.get("diffuseFactor")
    tint = _srgb(np.array(factor, np.float64)[:3].reshape(3)) if factor else None
    use = base.get("baseColorTexture") or glossy.get("diffuseTexture")
    if use is None and "emissiveTexture" in own:
        use, tint = own["emissiveTexture"], None
    if use is None:
        return Material(faces, tint_rgb=tint)
    uv = arrays[f"TEXCOORD_{use.get('texCoord', 0)}"][faces].reshape(-1, 3, 2)
    uv = _transformed(uv, use.get("extensions", {}).get("KHR_texture_transform", {}))
    return Material(faces, partial(_texture, gltf, use["index"]), uv, tint)


def _transformed(uv: Floats, transform: Json) -> Floats:
    cosine, sine = np.cos(angle := transform.get("rotation", 0)), np.sin(angle)
    turned = uv * np.array(transform.get("scale", 1)) @ np.array([[cosine, -sine], [sine, cosine]])
    return np.asarray(turned + transform.get("offset", 0), np.float32)


def _texture(gltf: Gltf, index: int) -> Image:
    with reading(gltf.path):
        texture = gltf.description["textures"][index]
        if "source" not in texture and "KHR_texture_basisu" in texture["extensions"]:
            raise SkyTwinError(f"{gltf.path}: its textures are KTX2. Export them as JPEG or PNG.")
        source = texture if "source" in texture else texture["extensions"]["EXT_texture_webp"]
        image = gltf.description["images"][source["source"]]
        content = gltf.content(image["uri"]) if "uri" in image else gltf.view(image["bufferView"])
    return decode_texture(content.tobytes(), gltf.path)


def _vertex_rgb(positions: Sequence[Floats], colours: Sequence[Floats | None]) -> Floats | None:
    if all(each is None for each in colours):
        return None
    pairs = zip(positions, colours, strict=True)
    parts = [np.ones_like(p) if c is None else c[:, :3].reshape(p.shape) for p, c in pairs]
    return _srgb(np.vstack(parts))


def _srgb(linear: Floats) -> Floats:
    """Return colours as pictures hold them. A glTF's own numbers are linear."""
    linear = np.clip(linear, 0, 1)
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
