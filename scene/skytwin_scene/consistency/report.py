"""What a check found, in words and as JSON."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from skytwin_scene.consistency.check import ConsistencyReport
from skytwin_scene.consistency.patches import Mismatch, Patch
from skytwin_scene.scene import Scene

_MOST_PRINTED, _MOST_LISTED = 5, 100
_TOLERATED_SHARE = 0.02
_MUCH_BEYOND_SHARE = 0.25
_BY_A_PLACE_M = 10.0


def in_words(report: ConsistencyReport, scene: Scene) -> Iterator[str]:
    unit = "m" if scene.scaled else "units"
    tolerance = f"{report.tolerance_m:g} {unit}"
    yield f"{scene.name}: {_verdict(report)}, at a tolerance of {tolerance}."
    if scene.mesh_derived:
        yield "The mesh was derived from these splats, so it cannot show what they lack."
    yield ""
    yield _offset(report, unit)
    yield from _mismatch(
        report.unseen, scene, unit, "Mesh with nothing visible", "hit what it cannot see"
    )
    yield from _mismatch(
        report.unmeshed, scene, unit, "Splats with no mesh", "fly through what it sees"
    )
    if report.coarse_m2:
        yield (
            f"Too coarse to judge: {_area(report.coarse_m2, unit)} of splats lie off the mesh "
            "by less than their own width, and are not counted above."
        )
    if report.beyond_m2:
        yield (
            f"Beyond the mesh's edge: {_percent(report.beyond_share)} of the splats, covering "
            f"{_area(report.beyond_m2, unit)}, not counted above. No collision is noticed there."
        )


def as_json(report: ConsistencyReport, scene: Scene) -> dict[str, Any]:
    def plain(mismatch: Mismatch) -> dict[str, Any]:
        patches = [asdict(patch) for patch in mismatch.patches(_MOST_LISTED)]
        return {"area_m2": mismatch.area_m2, "share": mismatch.share, "patches": patches}

    return {
        "name": scene.name,
        "scaled": scene.scaled,
        "mesh_derived": scene.mesh_derived,
        "tolerance_m": report.tolerance_m,
        "offset": report.offset and asdict(report.offset),
        "mesh_without_splats": plain(report.unseen),
        "splats_without_mesh": plain(report.unmeshed),
        "splats_beyond_mesh_m2": report.beyond_m2,
        "splats_beyond_mesh_share": report.beyond_share,
        "splats_too_coarse_m2": report.coarse_m2,
    }


def _is_shifted(report: ConsistencyReport) -> bool:
    offset = report.offset
    return offset is not None and math.hypot(*offset.shift_m) > report.tolerance_m / 2


def _verdict(report: ConsistencyReport) -> str:
    worst = max(report.unseen.share, report.unmeshed.share)
    if report.offset is None:
        return "the splats and the mesh lie in different places"
    if _is_shifted(report):
        return "the splats are offset from the mesh"
    if worst > _TOLERATED_SHARE:
        return "the splats and the mesh disagree"
    if report.beyond_share > _MUCH_BEYOND_SHARE:
        return f"the mesh fits, but stops short of {_percent(report.beyond_share)} of the splats"
    return "the splats and the mesh agree" + (" but for a few places" if worst else "")


def _offset(report: ConsistencyReport, unit: str) -> str:
    if (offset := report.offset) is None:
        return "Offset: no splat lies over the mesh. Are the two in one frame, and at one scale?"
    gap = f"half of the splats lie within {_gap(offset.median_gap_m)} {unit} of the mesh"
    size = f"{_amount(math.hypot(*offset.shift_m))} {unit}"
    if not _is_shifted(report):
        return f"Offset: {size}, well within the tolerance; {gap}."
    return (
        f"Offset: the splats lie {size} from the mesh. "
        f"Move the mesh by {_point(offset.shift_m, 2)} to match: {gap} now, "
        f"and within {_gap(offset.median_gap_after_m)} {unit} then."
    )


def _mismatch(mismatch: Mismatch, scene: Scene, unit: str, title: str, risk: str) -> Iterator[str]:
    if not mismatch.area_m2:
        yield f"{title}: none."
        return
    share = _percent(mismatch.share)
    yield f"{title}: {_area(mismatch.area_m2, unit)} ({share}). A drone could {risk}:"
    for patch in mismatch.patches(_MOST_PRINTED):
        size = " × ".join(map(_amount, patch.size_m))
        yield f"  {_area(patch.area_m2, unit)} at {_place(patch, scene)}, in {size} {unit}"


def _place(patch: Patch, scene: Scene) -> str:
    gaps_m = {p.name: math.dist(p.position_m[:2], patch.centre_m[:2]) for p in scene.places}
    nearest = min(gaps_m, key=gaps_m.__getitem__, default=None)
    where = _point(patch.centre_m, 1 if max(patch.size_m) >= 1 else 2)
    if nearest and gaps_m[nearest] <= _BY_A_PLACE_M:
        return f"{where}, by the {nearest.removeprefix('the ')}"
    return where


def _point(point: tuple[float, ...], digits: int) -> str:
    return f"({', '.join(f'{round(value, digits) + 0.0:.{digits}f}' for value in point)})"


def _percent(share: float) -> str:
    return f"{100 * share:.1f} %" if share >= 0.001 else "under 0.1 %"


def _gap(gap_m: float) -> str:
    return _amount(max(gap_m, 0.001))


def _area(area_m2: float, unit: str) -> str:
    if unit == "m" and area_m2 >= 1e6:
        return f"{_amount(area_m2 / 1e6)} km²"
    return f"{_amount(area_m2)} {unit}²"


def _amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{round(value, 4):.2g}"
