"""The playhead of one browser."""

from dataclasses import dataclass

SPEEDS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)


@dataclass
class Playback:
    """The time that one browser shows, and how that time moves."""

    start_s: float = 0.0
    end_s: float = 0.0
    t_s: float = 0.0
    playing: bool = False
    speed: float = 1.0
    following: bool = False
    """Whether it stays with the end of a live flight."""
    burst_s: float = 0.5
    """How long a live flight last took to grow."""
    waited_s: float = 0.0

    def set_span(self, start_s: float, end_s: float) -> None:
        if end_s > self.end_s:
            self.burst_s, self.waited_s = min(max(self.waited_s, 0.5), 10.0), 0.0
        self.start_s, self.end_s = start_s, end_s
        self.t_s = min(max(self.t_s, start_s), end_s)

    def seek(self, t_s: float) -> None:
        self.t_s = min(max(t_s, self.start_s), self.end_s)
        self.following = False

    def toggle(self) -> None:
        self.playing = not (self.playing or self.following)
        self.following = False
        if self.playing and self.t_s >= self.end_s:
            self.t_s = self.start_s

    def change_speed(self, notches: int) -> None:
        self.speed = SPEEDS[min(max(SPEEDS.index(self.speed) + notches, 0), len(SPEEDS) - 1)]

    def advance(self, elapsed_s: float) -> None:
        if self.following:
            # A live file grows in bursts, so close the gap smoothly.
            gap_s = self.end_s - self.t_s
            self.t_s += min(gap_s, elapsed_s * max(1.0, gap_s / self.burst_s))
            self.waited_s += elapsed_s
        elif self.playing:
            self.t_s = min(self.t_s + elapsed_s * self.speed, self.end_s)
            self.playing = self.t_s < self.end_s
