"""The `stiefel` command: arguments in, tables and progress out. Start with `main.py`, which has every subcommand."""
