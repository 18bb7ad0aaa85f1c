"""The decisions. Pure: time comes in as an argument."""
