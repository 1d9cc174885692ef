"""The options that say where a suite flies."""

from typing import Annotated

from typer import Option

_WORKERS = (
    "How many worker processes to use on this machine. By default one for each core, or a single "
    "one if a GPU renders."
)
_RAY = "Fly on a Ray cluster. Give its HOST:PORT, `auto` to find it, or `local` to start one."
_GPUS = "The share of a GPU that each Ray task asks for, such as 1 or 0.5."
_BATCH = (
    "How many flights each worker runs at once, to render their cameras together. Each loads its "
    "own copy of the policy. By default 8 on a GPU."
)

WorkersOption = Annotated[int | None, Option(metavar="N", help=_WORKERS, min=1, max=1024)]
RayOption = Annotated[str | None, Option(metavar="ADDRESS", help=_RAY)]
GpusOption = Annotated[float | None, Option(metavar="G", help=_GPUS, min=0, max=1)]
BatchOption = Annotated[int | None, Option(metavar="N", help=_BATCH, min=1, max=256)]
