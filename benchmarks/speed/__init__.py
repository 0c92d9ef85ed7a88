"""The parts of `everything.py`: its inputs, its jobs, and what runs inside a timed process."""
