"""The parameters that a user gives a simulated autopilot."""

import math
import re
from collections.abc import Container
from pathlib import Path

from skytwin_core.files.access import read_text
from skytwin_core.files.numbers import may_group_thousands
from skytwin_core.utils.errors import SkyTwinError
from skytwin_hil.vehicles.base import SimulatedAutopilot
from skytwin_hil.vehicles.mavlink.client import MavlinkClient

_MOST = 2000
_TRIES = 3
_NAME = r"[A-Za-z][A-Za-z0-9_]{0,15}"
_NUMBER = r"[-+]?(?:\d+(?:\.\d*|,\d+)?|\.\d+)(?:e[-+]?\d+)?"
_LINE = re.compile(
    r"(?:\d+[\s,;]+\d+[\s,;]+|param\s+set(?:-default)?\s+)?"
    rf'"?({_NAME})"?[\s,;=:]+"?({_NUMBER})"?(?:[\s;]+\d+)?[\s,;]*',
    re.IGNORECASE,
)


def read_parameters(path: Path) -> dict[str, float]:
    """Read a ground station's export, `param set` lines, or a name and a value on each line."""
    values = {}
    for number, line in enumerate(read_text(path, "parameter file").split("\n"), start=1):
        if not (line := line.partition("#")[0].strip()).strip(",;"):
            continue
        # Where commas part the cells, one in an unquoted value could part two as well.
        if not (found := _LINE.fullmatch(line)) or ("," in found[2] and f",{found[2]}" in line):
            raise SkyTwinError(
                f"{path}, line {number}: expected a parameter and its value, as in "
                "`MPC_XY_VEL_MAX 8.5`."
            )
        values[found[1].upper()] = number, found[2]
    with_commas = [(number, text) for number, text in values.values() if "," in text]
    if with_commas and all(may_group_thousands(text, ",") for _, text in with_commas):
        raise SkyTwinError(
            "{}, line {}: `{}` could have decimals or thousands. Write it with a decimal point, or "
            "with no separator.".format(path, *with_commas[0])
        )
    return {name: float(text.replace(",", ".")) for name, (_, text) in values.items()}


def check_parameters(
    parameters: dict[str, float], autopilot: SimulatedAutopilot, where: object
) -> None:
    """Raise for a parameter that it cannot have, or that would cut it off from the twin."""
    if len(parameters) > _MOST:
        raise SkyTwinError(f"{where}: more than {_MOST:,} parameters. Keep those that you change.")
    for name, value in parameters.items():
        if not re.fullmatch(_NAME, name) or not abs(value) < 2**31:
            raise SkyTwinError(
                f"{where}: {autopilot.name} can have no parameter `{name}` = {value:g}."
            )
        if re.fullmatch(autopilot.reserved_parameters, name):
            raise SkyTwinError(
                f"{where}: {name} belongs to a particular aircraft, and would cut {autopilot.name} "
                "off from the twin. Keep only the parameters that you want to change."
            )


def apply_parameters(
    client: MavlinkClient, wanted: dict[str, float], optional: Container[str]
) -> dict[str, float]:
    """Set the parameters, and return the values that it then holds. It may lack the `optional`."""
    held, autopilot = client.parameters(*wanted), client.dialect.name
    if unknown := [name for name in wanted if name not in held and name not in optional]:
        names = ", ".join(unknown[:10])
        raise SkyTwinError(f"This {autopilot} has no parameter {names}. Check the name.")
    for _ in range(_TRIES + 1):
        wrong = [name for name in held if not math.isclose(held[name], wanted[name], rel_tol=1e-6)]
        if not wrong:
            return held
        for name in wrong:
            client.send_parameter(name, wanted[name])
        client.run(0.1)
        held |= client.parameters(*wrong)
    name = wrong[0]
    raise SkyTwinError(
        f"{autopilot} keeps {name} at {held[name]:g}, and will not take {wanted[name]:g}."
    )
