"""Frames from the renderer of commit cd7472a. `forward_frames` runs this in that checkout.

Each request names the arrays of a cache, so that the scene need not be indexed a second time.
"""

import pickle
import sys
import time
from functools import cache
from types import SimpleNamespace

import numpy as np
from skytwin_scene.camera import Camera, Intrinsics
from skytwin_scene.splat_store import Runs

from skytwin_scene.render.cpu import CpuRenderer
from skytwin_scene.sky import Sky
from skytwin_scene.splats import Splats


@cache
def renderer(files, sky, threads):
    arrays = [np.asarray(np.memmap(path, kind, "r", shape=shape)) for path, kind, shape in files]
    chunks, groups = Runs(*arrays[5:7]), Runs(*arrays[7:])
    store = SimpleNamespace(splats=Splats(*arrays[:5]), chunks=chunks, groups=groups)
    return CpuRenderer(store, Sky(*sky), threads)


while sys.stdin.buffer.peek(1):
    scene, lens, rotation, position_m = pickle.load(sys.stdin.buffer)
    camera = Camera(Intrinsics(*lens), rotation, position_m)
    began_s = np.array([time.perf_counter(), time.process_time()])
    [image] = renderer(*scene).render([camera])
    pickle.dump((image, [time.perf_counter(), time.process_time()] - began_s), sys.stdout.buffer)
    sys.stdout.buffer.flush()
