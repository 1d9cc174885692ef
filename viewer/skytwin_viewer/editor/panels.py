"""What the page shows, as plain data. The page puts all of it in as text."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from skytwin_core.utils.arrays import Vec3
from skytwin_replay.episode.task_kinds import TASKS
from skytwin_scene.annotations_edit import scene_file_for
from skytwin_scene.scene import Scene
from skytwin_viewer.editor.marks import LEAST_POINTS, EditorMark
from skytwin_viewer.editor.state import EditorState, Tool

_HINTS: dict[Tool, str] = {
    "select": "Choose what to mark, or click a mark to change it.",
    "landmark": "Click the middle of its top, then type its name.",
    "object": "Click the middle of its top, then type its name.",
    "building": "Click the corners of its roof, in order.",
    "road": "Click along its middle, from one end to the other.",
    "region": "Click its corners, in order.",
    "scale": "Click two points whose real distance you know, as far apart as you can.",
}


def listing(state: EditorState) -> list[dict[str, Any]]:
    return [
        {"id": number, "kind": mark.kind, "name": mark.name, "points": mark.points_m}
        for number, mark in state.document.marks.items()
    ]


def now(state: EditorState) -> dict[str, Any]:
    scene, document = state.scene, state.document
    mark = None if document.selected is None else document.marks[document.selected]
    measured = document.tool == "scale" and len(document.draft_m) == 2
    return {
        "scene": scene.name,
        "path": str(_from_here(scene_file_for(scene))),
        "scaled": scene.scaled,
        "scalable": scene.georeference is None,
        "tool": document.tool,
        "hint": _hint(state),
        "draft": document.draft_m,
        "measured": _length(scene, document.draft_m) if measured else "",
        "selected": mark and {"id": document.selected, **_details(state, mark)},
        "naming": state.naming,
        "unsaved": len(state.changes) + bool(state.unfinished_m),
        "undo": bool(state.past),
        "redo": bool(state.future),
        "message": state.message,
        "failed": state.failed,
    }


def _tasks(mark: EditorMark) -> list[str]:
    """Return the kinds of task that can be flown to a mark. An orbit shows it best, so it leads."""
    kinds = {name: kind for name, kind in TASKS.available().items() if kind.place == mark.kind}
    return sorted(kinds, key=lambda name: kinds[name].main_stage != "orbit")


def _fly_command(scene: Scene, mark: EditorMark) -> str:
    """Return a shell command for a first flight to a mark."""
    path = scene_file_for(scene)
    where = _from_here(path.parent if path.name == "scene.toml" else path)
    options = {"scene": where, "task": _tasks(mark)[0], "target": mark.name, "out": "runs/try"}
    words = (f"--{name} {shlex.quote(str(value))}" for name, value in options.items())
    return f"skytwin fly {' '.join(words)} --view"


def _from_here(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if Path.cwd() in path.parents else path


def _hint(state: EditorState) -> str:
    tool, count = state.document.tool, len(state.document.draft_m)
    if tool == "scale" and count == 1:
        return "Now click the second point."
    if tool == "scale" and count == 2:
        typed = "" if state.scene.georeference else "Type their real distance to rescale. "
        return f"{typed}Click again to start over."
    if tool != "select" and tool != "scale" and count >= LEAST_POINTS[tool]:
        return "Enter or a double click finishes it. Backspace takes a point back."
    if tool == "select" and state.document.selected is not None:
        return "Drag a point to move it."
    return _HINTS[tool]


def _details(state: EditorState, mark: EditorMark) -> dict[str, Any]:
    scene = state.scene
    return {
        "kind": mark.kind,
        "name": mark.name,
        "description": None if mark.key == "outlines" else mark.description,
        "size": _size(scene, mark),
        "tasks": _tasks(mark),
        "caveat": _caveat(state, mark),
        "command": _fly_command(scene, mark),
    }


def _caveat(state: EditorState, mark: EditorMark) -> str:
    """Return a warning about the flight that is offered, or "" if there is none."""
    if not state.scene.scaled:
        return "Flights get no scores until the scene has a scale."
    if mark.kind == "object" and state.scene.mesh_path is None:
        return "Searches need a mesh: run skytwin scene mesh."
    names = [
        each.name.casefold() for each in state.document.marks.values() if each.kind == mark.kind
    ]
    if names.count(mark.name.casefold()) > 1:
        return f"Another {mark.kind} has this name, so a flight may go to either."
    return ""


def _size(scene: Scene, mark: EditorMark) -> str:
    count = len(mark.points_m)
    if count == 1:
        x, y, z = (round(part, 2) + 0.0 for part in mark.points_m[0])
        return f"x {x:.2f} · y {y:.2f} · z {z:.2f} {_unit(scene)}"
    if mark.kind == "road" or count < 3:
        return f"{count} points · {_length(scene, mark.points_m)} long"
    return f"{count} corners · {shapely.Polygon(mark.points_m).area:,.1f} {_unit(scene)}²"


def _length(scene: Scene, points_m: tuple[Vec3, ...]) -> str:
    legs_m = np.diff(np.reshape(points_m, (-1, 3)), axis=0)
    length_m = np.linalg.norm(legs_m, axis=1).sum()
    return f"{length_m:,.{3 if length_m < 10 else 1}f} {_unit(scene)}"


def _unit(scene: Scene) -> str:
    return "m" if scene.scaled else "units"
