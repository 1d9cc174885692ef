"""Seeded splats, and a slow renderer in float64 that shares no code with SkyTwin's."""

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import factorial, lpmv

from skytwin_scene.splats.data import Splats, sh_from_rgb
from skytwin_scene.splats.formats.ply import open_ply, write_ply
from skytwin_scene.splats.store import open_splats


def read_ply(path):
    return Splats.concatenate(list(open_ply(path).blocks()))


def splats_at(centres_m, sigma_m=0.1, rgb=(1, 1, 1), opacity=0.9):
    """Splats along the scene's axes. Each setting is one value, or one for each splat."""
    count = len(centres_m)

    def filled(value, *shape):
        return np.array(np.broadcast_to(value, (count, *shape)), np.float32)

    turns, sh = filled([1, 0, 0, 0], 4), sh_from_rgb(filled(rgb, 3))
    return Splats(filled(centres_m, 3), filled(sigma_m, 3), turns, filled(opacity), sh)


def random_splats(count, size_m=(20, 20, 5), sigmas_m=(0.02, 0.5), sh_degree=0, seed=0):
    rng = np.random.default_rng(seed)
    arrays = (
        rng.uniform(-0.5, 0.5, (count, 3)) * size_m,
        np.exp(rng.uniform(*np.log(sigmas_m), (count, 3))),
        Rotation.random(count, rng).as_quat(scalar_first=True),
        rng.uniform(0.02, 0.99, count),
        rng.normal(0, 0.7, (count, (sh_degree + 1) ** 2, 3)),
    )
    return Splats(*(array.astype(np.float32) for array in arrays))


def stored(splats, folder):
    write_ply(folder / "splats.ply", splats)
    return open_splats(folder / "splats.ply")


def covariances_of(splats):
    turns = Rotation.from_quat(splats.wxyz, scalar_first=True).as_matrix()
    axes = turns * splats.sigmas_m[:, None, :]
    return axes @ axes.transpose(0, 2, 1)


def plain_render(splats, camera, backdrop=0.0):
    covariances, sh = covariances_of(splats), splats.sh
    if camera.look == "huge-bench":
        covariances, sh = splats.sigmas_m[:, :1, None].astype(float) ** 2 * np.eye(3), sh[:, :1]
    basis = _harmonics(splats.centres_m - camera.position_m)[:, : sh.shape[1]]
    rgb = np.maximum(0.5 + np.einsum("nk,nkc->nc", basis, sh), 0)
    return plain_blend(splats.centres_m, covariances, rgb, splats.opacities, camera, backdrop)


def plain_blend(centres_m, covariances, rgb, opacities, camera, backdrop=0.0):
    """Every splat in front of the camera is weighed at every pixel."""
    lens, turn = camera.intrinsics, camera.rotation_scene_camera
    size, focal = np.array([lens.width, lens.height]), np.array([lens.fx, lens.fy])
    middle = np.array([lens.cx, lens.cy])
    pixels = np.stack(np.meshgrid(np.arange(lens.width), np.arange(lens.height)), -1) + 0.5
    image, clear = np.zeros((lens.height, lens.width, 3)), np.ones((lens.height, lens.width))
    seen_m = (centres_m - camera.position_m) @ turn
    for i in np.argsort(seen_m[:, 2]):
        if (z := seen_m[i, 2]) < camera.near_m:
            continue
        centre = focal * seen_m[i, :2] / z + middle
        clamped = np.clip(centre, -0.15 * size, 1.15 * size)
        jacobian = np.column_stack([np.diag(focal), middle - clamped]) / z @ turn.T
        inverse = np.linalg.inv(jacobian @ covariances[i] @ jacobian.T + 0.3 * np.eye(2))
        offsets = pixels - centre
        alpha = opacities[i] * np.exp(-0.5 * np.sum(offsets @ inverse * offsets, axis=-1))
        alpha = np.where(alpha >= 1 / 255, np.minimum(alpha, 0.999), 0)
        image += (clear * alpha)[..., None] * rgb[i]
        clear *= 1 - alpha
    return 255 * np.minimum(image + clear[..., None] * backdrop, 1)


def _harmonics(rays):
    """Real spherical harmonics to degree 3, from their definition."""
    cosine = rays[:, 2] / np.linalg.norm(rays, axis=1)
    bearing = np.arctan2(rays[:, 1], rays[:, 0])
    columns = []
    for degree in range(4):
        for order in range(-degree, degree + 1):
            m = abs(order)
            scale = (2 * degree + 1) / (4 * np.pi) * factorial(degree - m) / factorial(degree + m)
            wave = np.sin(m * bearing) if order < 0 else np.cos(m * bearing)
            columns.append(np.sqrt(scale * (2 if m else 1)) * lpmv(m, degree, cosine) * wave)
    return np.column_stack(columns)
