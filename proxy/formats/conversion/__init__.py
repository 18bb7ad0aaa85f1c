"""What the formats share to decode and encode the neutral prompt and answer."""
