"""Messages for people, sent through Apprise."""
