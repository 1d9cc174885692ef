"""Tracks of latitudes and longitudes: DJI's subtitles, GPX and KML."""
