"""What a method reads: tensors of a panel, channels from its bars, and features from a table.

Start with `panel.py`, whose `PanelInputs` is what a method on prices is given. `targets.py` says what a filter
predicts, `channels/` makes the inputs of a model of bars, and `features.py` those of a table's period.
"""
