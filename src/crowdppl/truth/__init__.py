"""What the user wanted to know, whichever engine found it. pandas and NumPy only."""
