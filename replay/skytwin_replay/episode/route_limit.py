"""The limit on a reference route that is read from a file. Scoring takes a point every metre."""

from skytwin_core.utils.errors import SkyTwinError
from skytwin_replay.episode.task import Route

MAX_ROUTE_M = 1e6


def within_limit(route: Route, where: object) -> Route:
    if not route.length_m <= MAX_ROUTE_M:
        raise SkyTwinError(
            f"{where}: its reference route holds NaN, or is longer than {MAX_ROUTE_M / 1000:,.0f} "
            "km, the limit. Are its positions in metres?"
        )
    return route
