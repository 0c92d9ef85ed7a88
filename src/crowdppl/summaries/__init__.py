"""What can be said of a fit. Each kind of data picks the ones that apply to it."""
