"""What `score` and `compare` print."""

from skytwin.tables.comparison import print_comparison
from skytwin.tables.papers import print_paper_tables
from skytwin.tables.run import print_run

__all__ = ["print_comparison", "print_paper_tables", "print_run"]
