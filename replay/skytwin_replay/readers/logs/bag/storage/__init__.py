"""The ways that a bag is stored: MCAP, SQLite or ROS 1's own format, plain or compressed."""

from pathlib import Path

from skytwin_replay.episode.mcap import MAGIC
from skytwin_replay.readers.logs.bag.files import RawBag
from skytwin_replay.readers.logs.bag.storage import compression, mcap, ros1, sqlite


def is_bag(path: Path, head: bytes) -> bool:
    if head.startswith(compression.ZSTD_MAGIC):
        head = compression.unpacked_head(path)
        return head.startswith(sqlite.MAGIC) or mcap.begins_as_bag(head)
    return head.startswith(ros1.MAGIC) or mcap.is_bag(path, head) or sqlite.is_bag(path, head)


def gather(path: Path, bag: RawBag) -> bool:
    """Add one file's messages to the bag, and return False if the file is cut off."""
    file = compression.PlainFile(path)
    with file.path.open("rb") as stream:
        head = stream.read(len(ros1.MAGIC))
    storage = mcap if head.startswith(MAGIC) else ros1 if head == ros1.MAGIC else sqlite
    try:
        storage.gather(file, bag)
    except EOFError:
        return False
    return file.is_whole
