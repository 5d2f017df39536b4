"""From quotes to a panel: calendars, returns and what is doubtful in them. Start with `build.py`."""
