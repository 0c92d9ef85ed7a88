"""The default for single labels: its members, and how they are weighed."""
