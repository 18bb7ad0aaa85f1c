"""From a script's text to the simple commands that it would run."""
