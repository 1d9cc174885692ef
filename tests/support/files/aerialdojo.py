"""A stand-in for AerialDojo's dataset and evaluator, in NED and with none of SkyTwin's code."""

import json
import math
from pathlib import Path

import PIL.Image

NAMES = {
    "F": "MoveForward",
    "L": "MoveLeft",
    "R": "MoveRight",
    "U": "MoveUp",
    "D": "MoveDown",
    "<": "TurnLeft",
    ">": "TurnRight",
    ".": "Stop",
}


def task_row(id, map_name="U_Mill_0", start=(0, 0, -5), yaw_deg=0, goal=(10, 0, -5)):
    half = math.radians(yaw_deg) / 2
    return {
        "episode_id": str(id),
        "map_name": map_name,
        "goal_true_name": "red cart",
        "start_pose": {
            "start_position": list(start),
            "start_quaternion_xyzw": [0, 0, math.sin(half), math.cos(half)],
        },
        "goal_pose": {"goal_position": list(goal)},
        "Landmark": "mill",
        "task": "base_task",
        "used-in-train": 0,
        "info": {"geodesic_distance": math.dist(start, goal) - 1},
    }


def write_partition(root, rows, split="ID_TESTS"):
    """Both goal types. It returns the semantic task file."""
    place = Path(split, "1_BaseTasks", f"{rows[0]['map_name']}_B_Test")
    extras = {
        "ImageOGS": {"image": "Images/cart.png"},
        "SemanticOGS": {"description": "A cart with one wheel.", "Direction": "north"},
    }
    for goal_type, extra in extras.items():
        path = root / goal_type / place / "Task.json"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps([row | extra for row in rows], indent=1))
    (root / "ImageOGS" / place / "Images").mkdir()
    PIL.Image.new("RGB", (4, 4), "red").save(root / "ImageOGS" / place / "Images" / "cart.png")
    return path


def fly(row, letters, blocked_at=None):
    """The pose (x, y, z, yaw) at the start and after each letter."""
    x, y, z = row["start_pose"]["start_position"]
    *_, qz, qw = row["start_pose"]["start_quaternion_xyzw"]
    yaw = 2 * math.atan2(qz, qw)
    poses = [(x, y, z, yaw)]
    for number, letter in enumerate(letters, start=1):
        length = blocked_at if blocked_at is not None and number == len(letters) else 1
        if letter in "FLR":
            heading = yaw + {"F": 0, "L": -math.pi / 2, "R": math.pi / 2}[letter]
            x, y = x + length * math.cos(heading), y + length * math.sin(heading)
        z += length * {"U": -1, "D": 1}.get(letter, 0)
        yaw += math.radians({"<": -15, ">": 15}.get(letter, 0))
        poses.append((x, y, z, yaw))
    return poses


def evaluate(index, row, letters, radius=3.0, blocked_at=None):
    """The console's lines, of which the last is the summary. With no Stop, the budget ran out."""
    points = [pose[:3] for pose in fly(row, letters, blocked_at)]
    distances = [math.dist(point, row["goal_pose"]["goal_position"]) for point in points]
    hit, stopped = blocked_at is not None, letters.endswith(".")
    steps = len(letters) - stopped
    lines = [
        f"episode={index} step={min(number, steps)} action={NAMES[letter]} "
        f"distance_to_goal_m={distances[number]:.2f}"
        for number, letter in enumerate(letters, start=1)
    ]
    if hit:
        lines[-1] = f"COLLISION {lines[-1]} terminated=true reason=collision"
    summary = {
        "episode_index": index,
        "task_id": row["episode_id"],
        "policy": "scripted",
        "steps": steps,
        "success": stopped and distances[-1] <= radius,
        "collision": hit,
        "within_success_radius": distances[-1] <= radius,
        "oracle_success": not hit and min(distances) <= radius,
        "termination_reason": "collision" if hit else "stop" if stopped else "max_steps",
        "distance_to_goal_m": distances[-1],
        "move_distance_m": sum(map(math.dist, points, points[1:])),
    }
    return [*lines, json.dumps(summary)]


def write_run(folder, consoles, summary="results.jsonl", log="console.txt"):
    """Either name may be None, for a file that was not kept."""
    folder.mkdir(parents=True, exist_ok=True)
    if summary:
        (folder / summary).write_text("".join(f"{lines[-1]}\n" for lines in consoles))
    if log:
        printed = ["Connecting to the simulator {pid 12}", *(x for c in consoles for x in c)]
        (folder / log).write_text("\n".join(printed) + "\n")
    return folder


def write_recording(root, row, letters):
    """As the recorder does: the episode's own file, and both indexes. It returns the folder."""
    parts = ["ID_TESTS", "1_BaseTasks", f"{row['map_name']}_B"]
    folder = root.joinpath("VideoRECORD", *parts, row["episode_id"])
    folder.mkdir(parents=True)
    steps = []
    for frame, (x, y, z, yaw) in enumerate(fly(row, letters)):
        rgb = {}
        for shade, camera in enumerate(("front", "left", "right", "down")):
            name = f"step_{frame:06d}_camera_{camera.title()}Camera.png"
            PIL.Image.new("RGB", (4, 4), (frame, shade, 0)).save(folder / name)
            rgb[camera] = f"D:\\elsewhere\\{name}"
        xyzw = [0, 0, math.sin(yaw / 2), math.cos(yaw / 2)]
        steps.append({"rgb": rgb, "action": "forward", "position": [x, y, z], "quaternion": xyzw})
    steps[-1]["action"] = "stop"
    recording = {
        "episode_id": row["episode_id"],
        "recording_id": f"ID_TESTS__{parts[2]}__{row['episode_id']}",
        "map_name": row["map_name"],
        "action_alignment": "observation_then_next_action",
        "source_task": {"output_partition_parts": parts, "task_payload": row},
        "steps": steps,
    }
    line = json.dumps(recording) + "\n"
    (folder / f"trajectory_{recording['recording_id']}_collected.jsonl").write_text(line)
    (folder.parent / "collected_episodes.json").write_text(json.dumps([recording]))
    (root / "VideoRECORD" / "collected_episodes.jsonl").write_text(line)
    return folder
