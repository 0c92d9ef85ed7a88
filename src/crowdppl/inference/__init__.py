"""Engines: functions from a model, data and a key to values of sites."""
