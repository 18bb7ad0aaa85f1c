"""What is known of each vendor and its models, as data."""
