"""The command line: arguments, options and terminal output. Start with `main.py`."""
