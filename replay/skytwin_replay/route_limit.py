"""The limit on a reference route that is read from a file. Scoring takes a point every metre."""

from skytwin_replay.task import Route
from skytwin_scene.errors import SkyTwinError

MAX_ROUTE_M = 1e6


def within_limit(route: Route, where: object) -> Route:
    if not route.length_m <= MAX_ROUTE_M:
        raise SkyTwinError(
            f"{where}: its reference route holds NaN, or is longer than {MAX_ROUTE_M / 1000:,.0f} "
            "km, the limit. Are its positions in metres?"
        )
    return route
