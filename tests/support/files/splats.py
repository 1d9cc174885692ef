"""Plain writers of each splat format, which share no code with the readers."""

import gzip
import io
import json
import struct
import zipfile

import numpy as np
import PIL.Image
import zstandard
from scipy.spatial.transform import Rotation

TYPE_NAMES = {"f4": "float", "f8": "double", "u1": "uchar", "u2": "uint16", "u4": "uint"}


def columns_of(splats):
    """The properties as the reference implementation of 3D Gaussian Splatting stores them."""
    rest = [splats.sh[:, k, c] for c in range(3) for k in range(1, splats.sh.shape[1])]
    return {
        **dict(zip("xyz", splats.centres_m.T, strict=True)),
        **{f"f_dc_{c}": splats.sh[:, 0, c] for c in range(3)},
        **{f"f_rest_{k}": column for k, column in enumerate(rest)},
        "opacity": np.log(splats.opacities / (1 - splats.opacities)),
        **{f"scale_{k}": np.log(splats.sigmas_m[:, k]) for k in range(3)},
        **{f"rot_{k}": 3 * splats.wxyz[:, k] for k in range(4)},
    }


def ply_bytes(
    columns, encoding="binary_little_endian", before="", after="", lead=b"", newline="\n"
):
    count = len(next(iter(columns.values())))
    properties = "".join(
        f"property {TYPE_NAMES[column.dtype.str[1:]]} {name}\n" for name, column in columns.items()
    )
    header = f"ply\nformat {encoding} 1.0\n{before}element vertex {count}\n{properties}{after}"
    order = ">" if "big" in encoding else "<"
    layout = [(name, order + column.dtype.str[1:]) for name, column in columns.items()]
    rows = np.rec.fromarrays(list(columns.values()), layout)
    text = "".join(" ".join(map(str, row)) + newline for row in rows.tolist())
    body = text.encode() if encoding == "ascii" else rows.tobytes()
    return f"{header}end_header\n".replace("\n", newline).encode() + lead + body


def rgb_of(splats):
    return 0.5 + splats.sh[:, 0] / np.sqrt(4 * np.pi)


def to_bytes(values):
    return np.clip(np.rint(values), 0, 255).astype("u1")


def smallest_three(quaternions):
    """From -1 to 1, and the place of the largest part."""
    places = np.abs(quaternions).argmax(axis=1)
    three = [np.delete(q * np.sign(q[at]), at) for q, at in zip(quaternions, places, strict=True)]
    return np.sqrt(2) * np.array(three), places


def dot_splat_bytes(splats):
    floats = np.hstack([splats.centres_m, splats.sigmas_m]).astype("<f4").view("u1")
    codes = 255 * rgb_of(splats), 255 * splats.opacities[:, None], 128 * splats.wxyz + 128
    return np.hstack([floats, *map(to_bytes, codes)]).tobytes()


def compressed_ply_bytes(splats, colour_bounds=True):
    """One chunk, so at most 256 splats."""
    bounds = {}

    def shares(values, names):
        low, high = values.min(axis=0), values.max(axis=0)
        for name, least, most in zip(names, low, high, strict=True):
            bounds.update({f"min_{name}": least, f"max_{name}": most})
        return (values - low) / (high - low)

    def packed(values, widths, words=0):
        for column, width in zip(values.T, widths, strict=True):
            words = words * 2**width + np.rint(column * (2**width - 1)).astype(int)
        return words.astype("u4")

    three, places = smallest_three(splats.wxyz)
    rgb = shares(rgb_of(splats), "rgb") if colour_bounds else np.clip(rgb_of(splats), 0, 1)
    scales = shares(np.log(splats.sigmas_m), ["scale_x", "scale_y", "scale_z"])
    words = {
        "packed_position": packed(shares(splats.centres_m, "xyz"), [11, 10, 11]),
        "packed_rotation": packed(three / 2 + 0.5, [10] * 3, places),
        "packed_scale": packed(scales, [11, 10, 11]),
        "packed_color": packed(np.column_stack([rgb, splats.opacities]), [8] * 4),
    }
    rest = {name: column for name, column in columns_of(splats).items() if "rest" in name}
    before = "element chunk 1\n" + "".join(f"property float {name}\n" for name in bounds)
    after = f"element sh {len(splats)}\n" + "".join(f"property uchar {name}\n" for name in rest)
    lead = np.array([*bounds.values()], "<f4").tobytes()
    tail = np.floor(32 * np.array([*rest.values()]).T + 128).astype("u1").tobytes()
    return ply_bytes(words, before=before, after=after if rest else "", lead=lead) + tail


def spz_bytes(splats, version=3, listed=None, extra=b""):
    xyzw = splats.wxyz[:, [1, 2, 3, 0]]
    three, places = smallest_three(xyzw)
    codes = np.rint(511 * np.abs(three)).astype(int) + 512 * (three < 0)
    turns = (places * 2**30 + codes @ [2**20, 2**10, 1]).astype("<u4")
    parts = [
        np.rint(4096 * splats.centres_m).astype("<i4").reshape(-1, 1).view("u1")[:, :3],
        to_bytes(255 * splats.opacities),
        to_bytes(255 * (0.15 * splats.sh[:, 0] + 0.5)),
        to_bytes(16 * (np.log(splats.sigmas_m) + 10)),
        to_bytes(127.5 * (xyzw[:, :3] * np.sign(xyzw[:, 3:]) + 1)) if version == 2 else turns,
        to_bytes(128 * splats.sh[:, 1:] + 128),
    ]
    parts = [part.tobytes() for part in parts if part.size]
    degree, count = int(np.sqrt(splats.sh.shape[1])) - 1, listed or len(splats)
    header = b"NGSP" + struct.pack("<IIBBB", version, count, degree, 12, 0)
    if version != 4:
        return gzip.compress(header + b"\0" + b"".join(parts) + extra, 1)
    frames = [zstandard.compress(part) for part in parts]
    table = [(len(f), len(p) // len(splats) * count) for f, p in zip(frames, parts, strict=True)]
    header += struct.pack("<BI12x", len(parts), 32)
    return header + np.array(table, "<u8").tobytes() + b"".join(frames)


def webp_bytes(pixels, width):
    rows = np.full((-(-len(pixels) // width) * width, 4), 255, "u1")
    rows[: len(pixels), : pixels.shape[1]] = pixels
    file = io.BytesIO()
    PIL.Image.fromarray(rows.reshape(-1, width, 4)).save(file, "WEBP", lossless=True, exact=True)
    return file.getvalue()


def sog_parts(splats, version=2, **changes):
    """Each file's content, by name."""
    meta, pictures = {"version": version, "count": len(splats)}, {}

    def coded(key, values, *files):
        book = np.linspace(values.min(), values.max(), 256, dtype=float)
        meta[key] = {"codebook": book.tolist(), "files": files}
        return np.abs(values[..., None] - book).argmin(axis=-1)

    logs = np.sign(splats.centres_m) * np.log1p(np.abs(splats.centres_m))
    low, high = logs.min(axis=0), logs.max(axis=0)
    pictures["u"], pictures["l"] = divmod(np.rint(65535 * (logs - low) / (high - low)), 256)
    meta["means"] = {"mins": low.tolist(), "maxs": high.tolist(), "files": ["l.webp", "u.webp"]}
    meta["quats"] = {"files": ["q.webp"]}
    three, places = smallest_three(splats.wxyz)
    vectors = Rotation.from_quat(splats.wxyz, scalar_first=True).as_rotvec() / np.pi
    turns = np.column_stack([127.5 * (three + 1), 252 + places]), 127 * vectors + 128
    alphas = 255 * splats.opacities, 204 * np.sqrt(splats.opacities)
    pictures["q"] = turns[version == 3]
    pictures["s"] = coded("scales", np.log(splats.sigmas_m), "s.webp")
    pictures["c"] = np.column_stack([coded("sh0", splats.sh[:, 0], "c.webp"), alphas[version == 3]])
    parts = {}
    if rest := splats.sh.shape[1] - 1:
        palette = coded("shN", splats.sh[::-1, 1:], "p.webp", "n.webp")
        parts["p.webp"] = webp_bytes(palette.reshape(-1, 3), 64 * rest)
        pictures["n"] = np.arange(len(splats))[::-1, None] // [1, 256, 65536] % 256
    parts |= {f"{name}.webp": webp_bytes(to_bytes(each), 4) for name, each in pictures.items()}
    return parts | {"meta.json": json.dumps(meta | changes).encode()}


def zip_bytes(parts, method=zipfile.ZIP_DEFLATED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()
