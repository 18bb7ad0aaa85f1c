"""Who may call, how much they may use, and what they are charged."""
