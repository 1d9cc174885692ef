"""What `skytwin scene import` says that it did."""

from collections.abc import Iterator
from pathlib import Path

from skytwin_core.files.bundled import bundled
from skytwin_scene.importers.finish import PREVIEW
from skytwin_scene.importers.frame.framing import SceneFraming
from skytwin_scene.importers.frame.ground import up_in_words
from skytwin_scene.importers.report import ImportReport


def report_lines(report: ImportReport, out: Path, scale_follows: bool) -> Iterator[str]:
    unit = "m" if report.framing is None or report.framing.scale else "units"
    if len(report.files) > 2:
        yield f"Read     {report.files[0]} and {len(report.files) - 1} more files"
    elif report.files:
        yield f"Read     {' and '.join(map(str, report.files))}"
    yield from _splat_lines(report, unit)
    if report.turn_deg is not None:
        yield f"Aligned  turned by {report.turn_deg:.3f}°, from their own north to the grid's"
    if mesh := report.mesh:
        counts = f"{len(mesh.mesh.faces):,} of {mesh.original_count:,} triangles"
        yield f"Mesh     {counts}, within {mesh.error_m:.2f} {unit} of the original"
    if report.framing:
        yield from _frame_lines(report.framing, scale_follows)
    yield "Holes    unknown, not free air: a flight low over one is not cleared of collisions"
    if report.splats:
        yield "Sky      none, so black. Add a [sky] to scene.toml: see"
        yield f"         {bundled('docs/reference/importing.md')}"
    yield f"Preview  {out / PREVIEW}"


def _splat_lines(report: ImportReport, unit: str) -> Iterator[str]:
    splats, made = report.splats, report.untrained
    if splats is None:
        if report.files:
            yield "Splats   none, as the survey has no colours. Cameras see the shaded mesh"
    elif made is None:
        floaters = "" if splats.floaters is None else f" and {splats.floaters:,} in floaters"
        yield f"Splats   {splats.kept:,}, after dropping {splats.broken:,} broken{floaters}"
    else:
        dropped = f", after dropping {splats.broken:,} broken points" if splats.broken else ""
        yield f"Splats   {splats.kept:,}, about {made.spacing_m:.2g} {unit} apart{dropped}"
        colours = (
            "have the survey's colours" if made.is_coloured else "are grey, as it has no colours"
        )
        yield f"         They were not trained on photographs, and {colours}"


def _frame_lines(framing: SceneFraming, scale_follows: bool) -> Iterator[str]:
    ground = framing.ground
    on_ground = f"; {ground.share:.0%} of its surface is on the ground" if ground else ""
    yield f"Up       {up_in_words(framing.up)} in the file{on_ground}"
    if framing.origin_m:
        origin = ", ".join(f"{part:.10g}" for part in framing.origin_m)
        if framing.crs:
            yield f"Place    {framing.crs:.60}, with the scene's origin at {origin}"
        else:
            yield f"Place    unknown, so GPS will not fit: give --crs. The origin was at {origin}"
    elif not scale_follows:
        scale = f"{framing.scale:.6g} m a unit" if framing.scale else "none yet, so no scores"
        yield f"Scale    {scale}"
    if framing.is_coarse:
        yield (
            f"Coarse   float32 may have moved its points by {framing.rounding_m:.2f} m, so a near "
            "miss cannot be judged. Export it as float64, or nearer to its origin"
        )
