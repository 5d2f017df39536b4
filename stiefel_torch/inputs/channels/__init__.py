"""Channels: what the model reads of a stock's bars."""
