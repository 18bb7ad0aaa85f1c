"""The envelopes in which clouds carry a format: its address, and the fields around it. Pure."""
