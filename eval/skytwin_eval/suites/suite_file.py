"""The suite file as it is written. docs/reference/suites.md describes each key."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from skytwin_core.files.access import expanded, read_toml
from skytwin_core.utils.errors import SkyTwinError
from skytwin_core.utils.validation import validated
from skytwin_hil.tasks import Length
from skytwin_replay.episode.config import Frames, Latency
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_replay.readers.index.file import MOST_EPISODES
from skytwin_scene.render import LEAST_LOD_PX, MOST_LOD_PX

FORMAT = 1
_LONGEST_NAME = 255
PROGRAM_KEYS = ("run", "mission", "start", "speed", "timeout_s")
"""The keys of a program or a mission, in a policy's table or at the top of the file."""

Ulogs = Literal["all", "failed", "none"]

_Count = Annotated[int, Field(ge=1, le=MOST_EPISODES, strict=True)]
_Seed = Annotated[int, Field(ge=0, le=2**31, strict=True)]
_Seconds = Annotated[float, Field(gt=0, le=1e6)]
_OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class TaskEntry(_Table):
    """One `[[tasks]]` table: kinds of task to generate, or paths of recorded tasks."""

    kind: Annotated[list[str], _OneOrMore] = []
    target: str | None = None
    length: Length | None = None
    path: Annotated[list[str], _OneOrMore] = []
    stages: str | None = None
    limit: _Count | None = None
    scene: str | None = None
    seeds: _Count | None = None


class Faults(_Table):
    """One named set of faults to inject. The vehicle checks the tables' contents."""

    wind: dict[str, Any] | None = None
    gps: dict[str, Any] | None = None
    link: dict[str, Any] | None = None
    latency_s: Latency | None = None
    """In place of the suite's own."""
    motor: dict[str, Any] | None = None
    battery: dict[str, Any] | None = None
    payload: dict[str, Any] | None = None
    barometer: dict[str, Any] | None = None
    magnetometer: dict[str, Any] | None = None
    imu: dict[str, Any] | None = None
    camera: dict[str, Any] | None = None


class ComponentKeys(_Table):
    """The keys that a suite may add to the table of a policy or a vehicle."""

    use: str | None = None
    label: Annotated[str, Field(min_length=1)] | None = None
    depends_on: Annotated[list[str], _OneOrMore] = []


class HeldOut(_Table):
    """The targets that training never visited: these, or those that `generate` draws by a seed."""

    targets: Annotated[list[str], _OneOrMore] = []
    seed: _Seed = 0

    @model_validator(mode="before")
    @classmethod
    def _from_names(cls, value: Any) -> Any:
        if value == []:
            raise ValueError("name a target, or give { seed = 0 }")
        return value if isinstance(value, dict) else {"targets": value}


class SuiteFile(_Table):
    format: Literal[1] = 1
    scene: str | None = None
    scenes: str | None = None
    seeds: _Count = 1
    first_seed: _Seed = 0
    unseen: HeldOut | None = None
    tasks: Annotated[list[TaskEntry], _OneOrMore]
    """Only a suite of programs and missions may have none."""
    policies: Annotated[dict[str, Any], Field(min_length=1)] = {"expert": "expert"}
    vehicles: Annotated[dict[str, Any], Field(min_length=1)] = {"kinematic": "kinematic"}
    faults: dict[str, Faults] = {}
    rules: ScoringConfig = ScoringConfig()
    gates: Annotated[list[str], _OneOrMore] = []
    baseline: str | None = None
    paper_tables: bool = False
    frames: Frames = "read"
    lod_px: Annotated[float, Field(ge=LEAST_LOD_PX, le=MOST_LOD_PX)] | None = None
    ulogs: Ulogs = "failed"
    latency_s: Latency = "measured"
    policy_timeout_s: _Seconds | None = None
    warm_up_timeout_s: _Seconds | None = None
    episode_timeout_s: _Seconds = 3600.0

    @model_validator(mode="before")
    @classmethod
    def _with_programs(cls, table: Any) -> Any:
        """Make a policy of a program at the top, and give programs their own defaults."""
        if is_program(table):
            if "policies" in table:
                raise ValueError("`run` and `mission` take the place of `policies`, or go in one")
            own = {
                key: table[key] for key in (*PROGRAM_KEYS, "label", "depends_on") if key in table
            }
            name = "program" if "run" in own else "mission"
            table = {key: table[key] for key in table if key not in own} | {"policies": {name: own}}
        policies = table.get("policies") if isinstance(table, dict) else None
        if isinstance(policies, dict) and policies and all(map(is_program, policies.values())):
            return {"tasks": [], "vehicles": {"px4": "px4"}} | table
        if isinstance(table, dict) and table.get("tasks") == []:
            raise ValueError("`tasks` needs at least one task")
        return table


def is_program(entry: Any) -> bool:
    """Return whether a policy's entry is a program or a mission."""
    return isinstance(entry, dict) and ("run" in entry or "mission" in entry)


def read_suite_file(path: Path) -> SuiteFile:
    table = read_toml(path, "suite file")
    if isinstance(version := table.get("format"), int) and version > FORMAT:
        raise SkyTwinError(f"{path}: its `format` is {version}, from a newer SkyTwin. Upgrade.")
    return validated(SuiteFile, table, path)


def path_in_suite(suite: Path, name: str) -> Path:
    """Return a path that a suite names. It is relative to the suite's own folder."""
    if "\0" in name or any(len(part) > _LONGEST_NAME for part in name.split("/")):
        raise SkyTwinError(f"{suite}: no file can be named {name[:60]!r}. Correct that path.")
    return suite.absolute().parent / expanded(name)
