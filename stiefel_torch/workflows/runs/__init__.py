"""The run folder. Start with `record.py`, which turns a `Result` into files and back.

`folder.py` writes them atomically and checks them, `storage.py` names and packs them, `format_1.py` reads old runs,
and `models.py` restores a saved model. `board.py`, `curves.py` and `pictures.py` write TensorBoard's events.
"""
