"""One command a file: its arguments, its help, and its steps."""
