"""The filters that every run on prices is compared with. Start with `classic.py`.

To add a baseline, write a subclass of `FilterBaseline` there (or of `PanelMethod`, if it is no filter), and give it a
line in `BASELINES` of config/run.py. To add one from a package of your own, see docs/extending.md.
"""
