"""Read PowerShell, down to each command that it would run."""
