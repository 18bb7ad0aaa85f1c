"""The shared vocabulary. Pure: no socket, no event loop, no clock."""
