"""The chunks that a GPU holds. Each is sent when first seen, and stays until its page is needed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from skytwin_core.utils.arrays import Floats, Ints
from skytwin_scene.splats.data import Splats
from skytwin_scene.splats.store import SplatStore, ranges

_BLANK = 0
"""A page that stays transparent, to pad with."""
_NO_CHUNK = -1
_CHUNKS_SENT_TOGETHER = 2048
"""Sending no more than this at once bounds the host's memory."""


class Tensors(NamedTuple):
    """`Splats`, on the device."""

    centres_m: torch.Tensor
    sigmas_m: torch.Tensor
    wxyz: torch.Tensor
    opacities: torch.Tensor
    sh: torch.Tensor

    @staticmethod
    def of(splats: Splats, device: str) -> "Tensors":
        return Tensors(*(floats_on(device, array) for array in vars(splats).values()))


def floats_on(device: str, array: Floats) -> torch.Tensor:
    return torch.tensor(np.ascontiguousarray(array), dtype=torch.float32, device=device)


class GpuChunkCache:
    """The chunks on the GPU, in pages of one length: each is a chunk plus transparent padding.

    The pages grow with what is seen. At the budget, those unseen for longest are used again.
    """

    def __init__(self, store: SplatStore, device: str, budget_bytes: int) -> None:
        self._store, self._device = store, device
        self.page_splats = int(np.diff(store.chunks.starts).max())
        shapes = [(self.page_splats, *array.shape[1:]) for array in vars(store.splats).values()]
        self._pages = Tensors(*(torch.zeros(1, *shape, device=device) for shape in shapes))
        self.budget_pages = budget_bytes // self.held_bytes - 1
        self._page_of = np.full(len(store.chunks.boxes_m), _BLANK)
        self._chunk_in = np.array([_NO_CHUNK])
        self._seen_at, self._now = np.zeros(1, np.int64), 0

    @property
    def held_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self._pages)

    def gather(self, views: Sequence[Ints], term_count: int) -> Tensors:
        """Return a copy of each view's chunks, padded to one length: (views, splats, ...).

        They keep their order, which decides between splats of equal depth.
        """
        self._hold(np.concatenate(views))
        table = np.full((len(views), max(1, *map(len, views))), _BLANK)
        for row, chunks in zip(table, views, strict=True):
            row[: len(chunks)] = self._page_of[chunks]
        wanted = torch.tensor(table.ravel(), device=self._device)
        pages = self._pages._replace(sh=self._pages.sh[:, :, :term_count])
        copies = (tensor.index_select(0, wanted) for tensor in pages)
        return Tensors(*(copy.reshape(len(views), -1, *copy.shape[2:]) for copy in copies))

    def _hold(self, chunks: Ints) -> None:
        self._now += 1
        pages = self._page_of[chunks]
        self._seen_at[pages] = self._seen_at[_BLANK] = self._now
        missing = np.unique(chunks[pages == _BLANK])
        if len(missing) == 0:
            return
        self._make_room(len(missing))
        stalest = np.argsort(self._seen_at, kind="stable")[: len(missing)]
        for first in range(0, len(missing), _CHUNKS_SENT_TOGETHER):
            part = slice(first, first + _CHUNKS_SENT_TOGETHER)
            self._send(missing[part], stalest[part])

    def _make_room(self, missing_count: int) -> None:
        """Grow past the budget only as far as the present views need."""
        page_count = len(self._chunk_in) - 1
        keeping_all = int(np.count_nonzero(self._chunk_in != _NO_CHUNK)) + missing_count
        if keeping_all <= page_count:
            return
        needed = int(np.count_nonzero(self._seen_at[1:] == self._now)) + missing_count
        roomy = min(2 * keeping_all, self.budget_pages, len(self._page_of))
        if (added := max(needed, roomy) - page_count) > 0:
            grown = (torch.cat([t, t[:1].expand(added, *t.shape[1:])]) for t in self._pages)
            self._pages = Tensors(*grown)
            self._chunk_in = np.pad(self._chunk_in, (0, added), constant_values=_NO_CHUNK)
            self._seen_at = np.pad(self._seen_at, (0, added))

    def _send(self, chunks: Ints, pages: Ints) -> None:
        """Copy chunks into these pages. The page tables stay right if memory runs out part way."""
        evicted = self._chunk_in[pages]
        self._page_of[evicted[evicted != _NO_CHUNK]] = _BLANK
        self._chunk_in[pages], self._seen_at[pages] = _NO_CHUNK, 0
        runs, device = self._store.chunks, self._device
        sent = Tensors.of(self._store.splats[runs.members(chunks)], device)
        rows = torch.tensor(ranges(pages * self.page_splats, runs.sizes(chunks)), device=device)
        self._pages.opacities[torch.tensor(pages, device=device)] = 0
        for held, new in zip(self._pages, sent, strict=True):
            held.flatten(0, 1).index_copy_(0, rows, new)
        self._page_of[chunks] = pages
        self._chunk_in[pages], self._seen_at[pages] = chunks, self._now
