"""What every view shows, as plain data. The app, videos, reports and Rerun share it."""
