"""Make the films page's picture from the demo: `python -m docs.film_still DEMO_FOLDER`."""

import sys
from pathlib import Path

import PIL.Image

from skytwin.commands.inputs import open_runs
from skytwin.exports.film import chosen
from skytwin_replay.rules import Rules
from skytwin_viewer.film import Film
from skytwin_viewer.film.quality import FULL
from skytwin_viewer.shown import Shown

runs = open_runs([[Path(sys.argv[1], "clock-tower.mcap")]], None, None, None, None, Rules())
film = Film([Shown.of(entry) for entry in chosen(runs)], "chase", FULL)
still = film.frame(len(film.script.beats) - 1).resize((960, 540), PIL.Image.Resampling.LANCZOS)
still.save(Path(__file__).with_name("film.jpg"), quality=85)
