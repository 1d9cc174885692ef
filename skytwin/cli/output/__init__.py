"""What the commands print: headings, sentences and tables, in one style."""
