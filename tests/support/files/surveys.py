"""One small site, as each survey program writes it: green to the west, blue to the east.

A red block of 8 m stands on it, and a square of its ground is missing.
"""

import io
import json
import struct

import numpy as np
import PIL.Image
from pyproj import CRS, Transformer

from tests.support.files import splats as splat_files
from tests.support.scenes.captures import sheet_m

UTM, ORIGIN_M = "EPSG:32615", np.array([576_000.0, 5_188_000.0, 160.0])
ROOF_M, WEST_M, EAST_M, HOLE_M = (4, 4, 8), (-12, 10, 0), (12, -12, 0), (-8, -8, 0)
RED, GREEN, BLUE = (230, 20, 20), (20, 180, 20), (20, 20, 200)


def height_m(x_m, y_m):
    """Seen from above, and NaN in the hole."""
    is_hole = (np.abs(x_m + 8) < 4) & (np.abs(y_m + 8) < 4)
    return np.where(is_hole, np.nan, 8.0 * ((np.abs(x_m - 4) < 4) & (np.abs(y_m - 4) < 4)))


def rgb_at(x_m, y_m):
    is_block = (np.abs(x_m - 4) <= 4) & (np.abs(y_m - 4) <= 4)
    return np.where(is_block[..., None], RED, np.where(x_m[..., None] < 0, GREEN, BLUE))


def grid_m(step_m):
    """The middles of a picture's pixels, with north at its top."""
    along_m = np.arange(-16 + step_m / 2, 16, step_m)
    return np.meshgrid(along_m, -along_m)


def cloud(step_m):
    x_m, y_m = grid_m(step_m)
    tops_m = np.stack([x_m, y_m, height_m(x_m, y_m)], -1).reshape(-1, 3)
    x, y, z = 8 * np.eye(3)
    walls = (0 * x, x), (y, x), (0 * x, y), (x, y)
    walls_m = [sheet_m(at, along, z, step_m) for at, along in walls]
    points_m = np.vstack([tops_m[np.isfinite(tops_m[:, 2])], *walls_m])
    return points_m, rgb_at(*points_m.T[:2])


def mesh():
    """Vertices, triangles, and places in the picture from its top left corner."""
    x, y, z = np.eye(3)
    corners = [(i, j) for i in range(-16, 16, 4) for j in range(-16, 16, 4)]
    tops = [(np.array([i, j, height_m(i + 2, j + 2)]), 4 * x, 4 * y) for i, j in corners]
    walls = [(0 * x, 8 * x), (8 * x, 8 * y), (8 * (x + y), -8 * x), (8 * y, -8 * y)]
    quads = [top for top in tops if np.isfinite(top[0][2])] + [(*wall, 8 * z) for wall in walls]
    vertices_m = np.vstack([[at, at + a, at + a + b, at + b] for at, a, b in quads])
    faces = (4 * np.arange(len(quads))[:, None] + [0, 1, 2, 0, 2, 3]).reshape(-1, 3)
    return vertices_m, faces, (vertices_m[:, :2] * [1, -1] + 16) / 32


def texture_png():
    PIL.Image.fromarray(rgb_at(*grid_m(1.0)).astype(np.uint8)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def write_las(path, step_m=0.5, crs=UTM, height_unit_m=1.0, white=65535, rows=slice(None)):
    import laspy

    points_m, rgb = (each[rows] for each in cloud(step_m))
    east, north, up = (points_m + ORIGIN_M).T
    east, north = Transformer.from_crs(UTM, crs or UTM, always_xy=True).transform(east, north)
    header = laspy.LasHeader(version="1.4", point_format=7 if white else 6)
    header.offsets = np.array([east[0], north[0], 0])
    header.scales = np.array([1e-9, 1e-9, 1e-3] if crs and CRS(crs).is_geographic else [1e-3] * 3)
    if crs:
        header.add_crs(CRS(crs))
    las = laspy.LasData(header)
    las.x, las.y, las.z = east, north, up / height_unit_m
    if white:
        las.red, las.green, las.blue = (rgb * (white // 255)).T
    las.write(path)
    return path


def write_cloud_ply(path, step_m=0.5, origin_m=ORIGIN_M, kind="double"):
    points_m, rgb = cloud(step_m)
    rows = np.empty(len(rgb), [("xyz", "<f8" if kind == "double" else "<f4", 3), ("rgb", "u1", 3)])
    rows["xyz"], rows["rgb"] = points_m + origin_m, rgb
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(rows)}"]
    lines += [f"property {kind} {axis}" for axis in "xyz"]
    lines += [f"property uchar {name}" for name in ("red", "green", "blue")]
    path.write_bytes("\n".join([*lines, "end_header\n"]).encode() + rows.tobytes())
    return path


def write_obj(path, shift_m=(0, 0, 0)):
    vertices_m, faces, uv = mesh()
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [f"mtllib {path.stem}.mtl", *(f"v {x} {y} {z}" for x, y, z in vertices_m + shift_m)]
    lines += [*(f"vt {u} {1 - v}" for u, v in uv), "usemtl site"]
    lines += [f"f {a}/{a} {b}/{b} {c}/{c}" for a, b, c in faces + 1]
    path.write_text("\n".join(lines) + "\n")
    path.with_suffix(".mtl").write_text(
        "newmtl site\nKd 0.8 0.8 0.8\nmap_Kd -s 1 1 1 my site.png\n"
    )
    path.with_name("my site.png").write_bytes(texture_png())
    return path


def write_textured_ply(path, step_m=None, is_text=False, at_vertices=False):
    """Every other face has the second texture, which is the first upside down."""
    vertices_m, faces, uv = mesh()
    numbers = np.arange(len(faces)) % 2
    path.with_name("my site.png").write_bytes(texture_png())
    PIL.Image.open(io.BytesIO(texture_png())).rotate(180).save(path.with_name("turned.png"))
    lines = ["ply", f"format {'ascii' if is_text else 'binary_little_endian'} 1.0"]
    lines += ["comment TextureFile my site.png", "comment TextureFile turned.png"]
    lines += [f"element vertex {len(vertices_m)}"]
    lines += [f"property float {name}" for name in ("xyzst" if at_vertices else "xyz")]
    lines += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
    uv = uv * [1, -1] + [0, 1]
    if at_vertices:
        rows = [("5f", *row) for row in np.c_[vertices_m, uv]] + [("B3i", 3, *f) for f in faces]
    else:
        lines += ["property list uchar float texcoord", "property int texnumber"]
        rows = [("3f", *row) for row in vertices_m]
        for face, n in zip(faces, numbers, strict=True):
            rows.append(("B3iB6fi", 3, *face, 6, *np.abs(n - uv[face]).ravel(), n))
    text = "".join(" ".join(map(str, row[1:])) + "\n" for row in rows).encode()
    body = text if is_text else b"".join(struct.pack(f"<{kind}", *row) for kind, *row in rows)
    path.write_bytes("\n".join([*lines, "end_header\n"]).encode() + body)
    return path


def write_odm_obj(folder, step_m=None):
    (folder / "odm_georeferencing").mkdir(parents=True)
    (folder / "odm_georeferencing/coords.txt").write_text("WGS84 UTM 15N\n576000 5188000\n1 2 3\n")
    return write_obj(folder / "odm_texturing/odm_textured_model_geo.obj", (0, 0, 160))


def write_pix4d_obj(folder, step_m=None):
    path = write_obj(folder / "site_simplified_3d_mesh.obj")
    (folder / "site_wkt.prj").write_text(CRS(UTM).to_wkt("WKT1_GDAL"))
    (folder / "site_offset.xyz").write_text("576000.000 5188000.000 160.000\n")
    return path


class Glb:
    """A GLB of one primitive, built an array at a time."""

    def __init__(self):
        self.binary, self.views, self.accessors = b"", [], []

    def view(self, content):
        self.views.append({"buffer": 0, "byteOffset": len(self.binary), "byteLength": len(content)})
        self.binary += content + bytes(-len(content) % 4)
        return len(self.views) - 1

    def accessor(self, values, stored=True):
        is_float, width = values.dtype.kind == "f", values[0].size
        kind = {"componentType": 5126 if is_float else 5125, "count": len(values)}
        kind["type"] = "SCALAR" if width == 1 else f"VEC{width}"
        if stored:
            kind["bufferView"] = self.view(values.astype("<f4" if is_float else "<u4").tobytes())
        self.accessors.append(kind)
        return len(self.accessors) - 1

    def content(self, primitive, node=None, **more):
        described = {"asset": {"version": "2.0"}, "scenes": [{"nodes": [0]}]}
        described |= {"nodes": [{"mesh": 0, **(node or {})}], "accessors": self.accessors}
        described |= {"meshes": [{"primitives": [primitive]}], "bufferViews": self.views}
        text = json.dumps(described | {"buffers": [{"byteLength": len(self.binary)}]} | more)
        text = (text + " " * (-len(text) % 4)).encode()
        body = struct.pack("<I4s", len(text), b"JSON") + text
        body += struct.pack("<I4s", len(self.binary), b"BIN") + self.binary
        return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


def y_up(points_m):
    return points_m[:, [0, 2, 1]] * [1, 1, -1]


def write_glb(path, step_m=None, draco=False, odm=False):
    """OpenDroneMap's has z up, and its easting and northing as a centre."""
    vertices_m, faces, uv = mesh()
    vertices_m = vertices_m + np.array([0, 0, 160]) if odm else y_up(vertices_m)
    glb, primitive, more = Glb(), {"material": 0}, {}
    if draco:
        import DracoPy

        packed = DracoPy.encode(vertices_m, faces, 16, tex_coord=uv, preserve_order=True)
        found = DracoPy.decode(packed).get_attribute_by_type
        ids = {"POSITION": found(0)["unique_id"], "TEXCOORD_0": found(3)["unique_id"]}
        name = "KHR_draco_mesh_compression"
        primitive["extensions"] = {name: {"bufferView": glb.view(packed), "attributes": ids}}
        more = {"extensionsUsed": [name], "extensionsRequired": [name]}
    if odm:
        more["extensions"] = {"CESIUM_RTC": {"center": [*ORIGIN_M[:2], 0.0]}}
    arrays = {"POSITION": vertices_m, "TEXCOORD_0": uv}
    primitive["attributes"] = {key: glb.accessor(each, not draco) for key, each in arrays.items()}
    primitive["indices"] = glb.accessor(faces.ravel(), not draco)
    more["images"] = [{"bufferView": glb.view(texture_png()), "mimeType": "image/png"}]
    more["materials"] = [{"pbrMetallicRoughness": {"baseColorTexture": {"index": 0}}}]
    path.write_bytes(glb.content(primitive, textures=[{"source": 0}], **more))
    return path


def splat_glb_bytes(splats, node=None):
    name, glb = "KHR_gaussian_splatting", Glb()
    arrays = {"SCALE": splats.sigmas_m, "ROTATION": splats.wxyz[:, [1, 2, 3, 0]]}
    arrays["OPACITY"] = splats.opacities
    terms = [f"SH_DEGREE_{n}_COEF_{m}" for n in range(4) for m in range(2 * n + 1)]
    arrays |= dict(zip(terms, splats.sh.transpose(1, 0, 2), strict=False))
    attributes = {f"{name}:{key}": glb.accessor(values) for key, values in arrays.items()}
    attributes["POSITION"] = glb.accessor(splats.centres_m)
    return glb.content({"mode": 0, "attributes": attributes, "extensions": {name: {}}}, node)


def write_streamed_sog(folder, splats):
    """Two leaves in full, and again at a coarser level. The last five splats are the backdrop."""
    half = (len(splats) - 5) // 2
    parts = {"0_0": splats[:-5], "1_0": splats[:10], "env": splats[-5:]}
    for name, part in parts.items():
        (folder / name).mkdir(parents=True)
        for file, content in splat_files.sog_parts(part).items():
            content = content.encode() if isinstance(content, str) else content
            (folder / name / file).write_bytes(content)
    leaves = [
        {"lods": {"1": {"file": 0, "offset": 5 * n, "count": 5}, "0": {"file": 1, **run}}}
        for n, run in enumerate(
            [{"offset": 0, "count": half}, {"offset": half, "count": len(splats) - 5 - half}]
        )
    ]
    index = {"version": 1, "lodLevels": 2, "filenames": ["1_0/meta.json", "0_0/meta.json"]}
    index |= {"environment": "env/meta.json", "tree": {"children": leaves}}
    (folder / "lod-meta.json").write_text(json.dumps(index, indent=1))
    return folder


def write_geotiffs(path, step_m=0.5):
    """A surface model, and beside it an orthophoto with twice its detail."""
    import rasterio

    heights_m = np.nan_to_num(height_m(*grid_m(step_m)) + ORIGIN_M[2], nan=-9999)
    rgb = rgb_at(*grid_m(step_m / 2)).transpose(2, 0, 1)
    for file, bands, nodata in (
        (path, heights_m[None].astype(np.float32), -9999),
        (path.with_name("ortho.tif"), rgb.astype(np.uint8), None),
    ):
        count, side, _ = bands.shape
        grid = rasterio.Affine(32 / side, 0, ORIGIN_M[0] - 16, 0, -32 / side, ORIGIN_M[1] + 16)
        with rasterio.open(
            file, "w", "GTiff", side, side, count, UTM, grid, bands.dtype, nodata
        ) as raster:
            raster.write(bands)
    return path
