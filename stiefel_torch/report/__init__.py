"""The HTML report and the plots, from a `Result` alone. Start with `page.py`, which fills `templates/`.

`plots.py` says what each chart shows, `charts.py` draws it, and `result.py` offers the plots to Python callers.
"""
