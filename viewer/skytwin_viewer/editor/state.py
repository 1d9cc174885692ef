"""What is being edited. It knows no browser: a page only sends it actions."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from skytwin_core.utils.arrays import Vec3
from skytwin_core.utils.errors import SkyTwinError
from skytwin_scene.annotations_edit import Change, save_annotations, scene_file_for
from skytwin_scene.importers.rescale import rescale_scene, scale_between
from skytwin_scene.load import open_scene
from skytwin_scene.scene import Scene
from skytwin_viewer.editor.marks import (
    LEAST_POINTS,
    EditorMark,
    Kind,
    changes_between,
    marks_of,
    one_line,
)
from skytwin_viewer.editor.picking import Ray, pick

Tool = Kind | Literal["select", "scale"]

_TOOLS: dict[str, Tool] = {tool: tool for part in get_args(Tool) for tool in get_args(part)}


@dataclass(frozen=True)
class Document:
    """The part of the editor's state that undo restores."""

    tool: Tool
    marks: dict[int, EditorMark] = field(default_factory=dict)
    draft_m: tuple[Vec3, ...] = ()
    """The points of an unfinished outline, or of a measurement."""
    selected: int | None = None


class EditorState:
    """The scene, its marks as edited so far, and the history for undo and redo."""

    def __init__(self, scene: Scene, just_imported: bool = False) -> None:
        self._own_files = _files_of(scene) if just_imported else set()
        """Splats and meshes that this command wrote. No others are ever deleted."""
        self._numbers = itertools.count()
        self.message, self.failed = "", False
        self.naming: int | None = None
        """The mark that was made last, whose name the page offers to type."""
        self._open(scene, "select" if scene.scaled else "scale")

    @property
    def changes(self) -> list[Change]:
        """Return the changes that are not saved yet."""
        return changes_between(self._saved, self.document.marks)

    @property
    def unfinished_m(self) -> tuple[Vec3, ...]:
        """Return the points of an outline that is being drawn."""
        return () if self.document.tool == "scale" else self.document.draft_m

    def apply(self, action: str, value: str = "") -> None:
        """Apply an action. If it is refused, nothing changes and `message` says why."""
        number, _, rest = value.partition(":")
        actions: dict[str, Callable[[], None]] = {
            "tool": lambda: self._choose_tool(_TOOLS[value]),
            "click": lambda: self._click(Ray.parse(value)),
            "finish": self._finish,
            "cancel": self._cancel,
            "select": lambda: self._select(int(value) if value else None),
            "name": lambda: self._name(int(number), rest),
            "describe": lambda: self._describe(int(number), rest),
            "move": lambda: self._move(int(number), *rest.split(":")),
            "delete": self._delete,
            "undo": lambda: self._move_in_history(self.past, self.future),
            "redo": lambda: self._move_in_history(self.future, self.past),
            "save": self._save,
            "scale": lambda: self._scale(value),
        }
        self.message, self.failed = "", False
        try:
            actions[action]()
        except SkyTwinError as error:
            self.message, self.failed = str(error), True
        except (LookupError, ValueError):
            self.message, self.failed = "That is no longer there. Try again.", True

    def _open(self, scene: Scene, tool: Tool) -> None:
        self.scene = scene
        self._saved = dict(zip(self._numbers, marks_of(scene), strict=False))
        self.document = Document(tool, self._saved)
        self.past: list[Document] = []
        self.future: list[Document] = []

    def _record_change(self, document: Document) -> None:
        """Make a document the current one, as a step that can be undone."""
        if document != self.document:
            self.past.append(self.document)
            self.document, self.future = document, []

    def _move_in_history(self, source: list[Document], other: list[Document]) -> None:
        """Take the latest document from one history, and keep the current one in the other."""
        if source:
            other.append(self.document)
            self.document = source.pop()

    def _choose_tool(self, tool: Tool) -> None:
        if tool != self.document.tool:
            self._drop_draft()
            self.document = replace(self.document, tool=tool, selected=None)

    def _drop_draft(self) -> None:
        self._record_change(replace(self.document, draft_m=()))

    def _cancel(self) -> None:
        if self.document.draft_m:
            self._drop_draft()
        else:
            self.document = replace(self.document, tool="select", selected=None)

    def _select(self, number: int | None) -> None:
        self._choose_tool("select")
        self.document = replace(
            self.document, selected=number if number in self.document.marks else None
        )

    def _point_m(self, ray: Ray) -> Vec3:
        # A derived mesh is coarser than the splats that it came from, which would skew a scale.
        splats_first = self.document.tool == "scale" and self.scene.mesh_derived
        if (point_m := pick(self.scene, ray, splats_first)) is None:
            raise SkyTwinError("There is nothing there. Click on a surface.")
        return point_m

    def _click(self, ray: Ray) -> None:
        document = self.document
        if document.tool == "select":
            self._select(None)
        elif document.tool != "scale" and LEAST_POINTS[document.tool] == 1:
            self._add(document.tool, (self._point_m(ray),))
        else:
            kept_m = (
                () if document.tool == "scale" and len(document.draft_m) == 2 else document.draft_m
            )
            self._record_change(
                replace(document, draft_m=(*kept_m, self._point_m(ray)), selected=None)
            )

    def _finish(self) -> None:
        document = self.document
        if document.draft_m and document.tool != "select" and document.tool != "scale":
            self._add(document.tool, document.draft_m)

    def _add(self, kind: Kind, points_m: tuple[Vec3, ...]) -> None:
        taken = {mark.name for mark in self.document.marks.values()}
        name = next(name for n in itertools.count(1) if (name := f"{kind} {n}") not in taken)
        mark = EditorMark(kind, name, points_m)
        mark.check()
        self.naming = number = next(self._numbers)
        self._record_change(
            Document(self.document.tool, self.document.marks | {number: mark}, selected=number)
        )

    def _replace_mark(self, number: int, mark: EditorMark) -> None:
        self._record_change(replace(self.document, marks=self.document.marks | {number: mark}))

    def _describe(self, number: int, text: str) -> None:
        self._replace_mark(number, replace(self.document.marks[number], description=one_line(text)))

    def _name(self, number: int, text: str) -> None:
        if not (name := one_line(text)):
            raise SkyTwinError("Instructions call it by its name, so it needs one.")
        self._replace_mark(number, replace(self.document.marks[number], name=name))

    def _move(self, number: int, corner: str = "", ray: str = "") -> None:
        points_m = list(self.document.marks[number].points_m)
        points_m[int(corner)] = self._point_m(Ray.parse(ray))
        mark = replace(self.document.marks[number], points_m=tuple(points_m))
        mark.check()
        self._replace_mark(number, mark)

    def _delete(self) -> None:
        """Delete the last point while drawing, and otherwise the selected mark."""
        document = self.document
        marks = {
            number: mark for number, mark in document.marks.items() if number != document.selected
        }
        self._record_change(Document(document.tool, marks, document.draft_m[:-1]))

    def _save(self) -> None:
        self._finish()
        scene = save_annotations(self.scene, self.changes)
        self.message = f"Saved to {scene.source}"
        if sorted(map(repr, marks_of(scene))) == sorted(map(repr, self.document.marks.values())):
            self.scene, self._saved = scene, self.document.marks
        else:
            self._open(scene, self.document.tool)
            self.message += ", along with what had changed there."

    def _scale(self, distance: str) -> None:
        if self.document.tool != "scale" or len(self.document.draft_m) != 2:
            raise SkyTwinError("Click two points first.")
        if self.scene.georeference:
            raise SkyTwinError("This scene's georeference already puts it in metres.")
        (first, second), distance_m = self.document.draft_m, _metres(distance)
        scale_between(first, second, distance_m)  # A refusal comes before anything is saved.
        self._save()
        path = scene_file_for(self.scene)
        factor = rescale_scene(path, first, second, distance_m)
        earlier = _files_of(self.scene)
        self._open(open_scene(path), "select")
        kept = " and ".join(sorted(file.name for file in earlier - self._own_files))
        for file in earlier & self._own_files:
            file.unlink(missing_ok=True)
        self._own_files = _files_of(self.scene)
        self.message = f"Scaled by {factor:.5g}, and saved to {path}"
        if kept:
            self.message += f". Kept, and no longer used: {kept}"


def _files_of(scene: Scene) -> set[Path]:
    return {path for path in (scene.splats_path, scene.mesh_path) if path}


def _metres(text: str) -> float:
    """Parse a distance. A comma is refused, since 1,200 could be either of two numbers."""
    try:
        distance_m = float(text.strip().removesuffix("m"))
    except ValueError:
        distance_m = math.nan
    if math.isnan(distance_m):
        raise SkyTwinError("Type the distance in metres, as in 12.5.")
    return distance_m
