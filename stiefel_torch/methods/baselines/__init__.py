"""The filters that every run on prices is compared with. Start with `classic.py`.

To add a baseline, write a subclass of `FilterMethod` here (or of `PanelMethod`, if it is no filter), and give it a line
in `BASELINES` of config/run.py. docs/extending.md has an example of each, and adds them from a package of your own.
"""
