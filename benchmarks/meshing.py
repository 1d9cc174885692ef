"""A mesh derived from the demo town's splats, against the town's true mesh.

The town is synthetic. Its splats lie on its walls, roofs and ground, but its trees are clumps of
leaves about a simple shape, and they stand out of it.
"""

import resource
import time

import numpy as np

from skytwin_scene.load import open_scene
from skytwin_scene.mesh.swept_sphere import sweep
from skytwin_scene.meshing import derive_mesh
from skytwin_scene.procedural.layout import TOWN_REACH_M

FLIGHTS = 2000
RADIUS_M = 0.5


def approaches(rng):
    """Straight descents from the open air over the town, at 10 to 90 degrees, on to its mesh."""
    aims_m = np.column_stack([rng.uniform(-1, 1, (FLIGHTS, 2)) * TOWN_REACH_M, np.zeros(FLIGHTS)])
    bearing, slope = rng.uniform(0, 2 * np.pi, FLIGHTS), np.radians(rng.uniform(10, 90, FLIGHTS))
    back = np.column_stack([np.cos(bearing), np.sin(bearing), np.tan(slope)])
    starts_m = aims_m + back * (80 / back[:, 2:])
    return np.stack([starts_m, aims_m - back * (10 / back[:, 2:])], axis=1)


def contacts_m(mesh, paths_m):
    """Where the centre of the body is when it first touches, and how far it has come."""
    clocks = [np.array([0, np.linalg.norm(path_m[1] - path_m[0])]) for path_m in paths_m]
    contacts = [sweep(mesh, t, p, RADIUS_M).contact for t, p in zip(clocks, paths_m, strict=True)]
    assert all(contacts), "a flight went through the ground"
    return np.array([c.centre_m for c in contacts]), np.array([c.t_s for c in contacts])


def show(label, values_m):
    quantiles = "  ".join(f"{q:6.2f}" for q in np.quantile(values_m, [0.5, 0.9, 0.99, 1]))
    print(f"{label:<48}{quantiles}")


def judge(derived, true):
    paths_m = approaches(np.random.default_rng(0))
    (ours_m, our_way_m), (theirs_m, their_way_m) = (contacts_m(m, paths_m) for m in (derived, true))
    hits_m, legs_m = [], paths_m[:, 1] - paths_m[:, 0]
    for mesh in (true, derived):
        lengths = mesh.cast(paths_m[:, 0], legs_m)[0]
        hits_m.append((paths_m[:, 0] + lengths[:, None] * legs_m)[np.isfinite(lengths)])
    late = our_way_m > their_way_m
    print(f"{'In metres':<48}median    90 %    99 %    most")
    show("From the true surface to the derived", derived.clearance_m(hits_m[0]))
    show("From the derived surface to the true", true.clearance_m(hits_m[1]))
    show("True clearance left at a derived contact", true.clearance_m(ours_m[~late]) - RADIUS_M)
    if late.any():
        missed_m = derived.clearance_m(theirs_m[late]) - RADIUS_M
        show("Derived clearance left at a late contact", missed_m)
    print(f"{100 * (~late).mean():.1f} % of {FLIGHTS:,} flights touch the derived mesh first")
    print(f"{FLIGHTS - len(hits_m[1])} of their rays pass through it")


def main():
    scene = open_scene("demo")
    store, start_s = scene.splats, time.process_time()
    derived = derive_mesh(store)
    took_s, peak = time.process_time() - start_s, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{len(store):,} splats to {len(derived.faces):,} triangles in {took_s:.0f} s of CPU")
    print(f"Peak resident memory {peak / 1e3:,.0f} MB (on Linux)")
    judge(derived, scene.mesh)


if __name__ == "__main__":
    main()
