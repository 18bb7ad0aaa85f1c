"""What the formats share to read and write the neutral prompt and answer."""
