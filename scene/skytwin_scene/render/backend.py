"""Choosing between the GPU and the CPU. gsplat can install well and still be unable to draw."""

import logging
import os
import threading
from functools import cache
from importlib.util import find_spec

from skytwin_core.utils.errors import SkyTwinError

log = logging.getLogger("skytwin")

_VARIABLE = "SKYTWIN_RENDERER"
_NOT_INSTALLED = "gsplat is not installed"
_lock = threading.Lock()


def uses_gsplat() -> bool:
    setting = _setting()
    with _lock:
        return setting != "cpu" and _decide(setting)


@cache
def announce_renderer() -> None:
    """Say once why the GPU is not used. Call it before work that renders, and may be slow."""
    if _setting() == "auto" and gsplat_problem() == _NOT_INSTALLED:
        log.info("Rendering on the CPU, because %s.", _NOT_INSTALLED)


@cache
def gsplat_problem() -> str | None:
    """Return why gsplat cannot render here, or None. Without gsplat, torch is not imported."""
    if find_spec("gsplat") is None:
        return _NOT_INSTALLED
    try:
        from skytwin_scene.render.gpu.renderer import self_test

        self_test()
    except Exception as error:  # A compiler, a driver or an import can fail in any way.
        if isinstance(error, AttributeError) and "NoneType" in str(error):
            return "gsplat found no CUDA toolkit to compile its kernels with (nvcc, or CUDA_HOME)"
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        return f"gsplat cannot render here: {cause.rstrip('.')}"
    return None


def _setting() -> str:
    setting = os.environ.get(_VARIABLE, "").strip().lower() or "auto"
    if setting not in ("auto", "cpu", "gsplat"):
        raise SkyTwinError(f"{_VARIABLE} is `{setting}`. Set it to auto, cpu or gsplat.")
    return setting


@cache
def _decide(setting: str) -> bool:
    """Return whether to use gsplat. It is cached, so that the choice is logged once."""
    problem = gsplat_problem()
    if problem is None:
        log.info("Rendering on the GPU, with gsplat.")
    elif setting == "gsplat":
        remedy = 'Run: pip install "skytwin[gpu]"' if problem == _NOT_INSTALLED else "Correct that"
        raise SkyTwinError(f"{_VARIABLE} is gsplat, but {problem}. {remedy}, or unset {_VARIABLE}.")
    elif problem != _NOT_INSTALLED:
        log.warning("Rendering on the CPU, because %s.", problem)
    return problem is None
