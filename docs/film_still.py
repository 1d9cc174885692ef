"""Make the films page's picture from the demo: `python -m docs.film_still DEMO_FOLDER`."""

import sys
from pathlib import Path

import PIL.Image

from skytwin.cli.options.inputs import open_runs
from skytwin.export.video import chosen
from skytwin_replay.episode.scoring_config import ScoringConfig
from skytwin_viewer.model.episode.view import EpisodeView
from skytwin_viewer.video import Film
from skytwin_viewer.video.quality import FULL

runs = open_runs([[Path(sys.argv[1], "clock-tower.mcap")]], ScoringConfig())
film = Film([EpisodeView.of(entry) for entry in chosen(runs)], "chase", FULL)
still = film.frame(len(film.script.beats) - 1).resize((960, 540), PIL.Image.Resampling.LANCZOS)
still.save(Path(__file__).parent / "images/film.jpg", quality=85)
