"""Shares, contrasts and agreement, and the gold that corrects them."""
