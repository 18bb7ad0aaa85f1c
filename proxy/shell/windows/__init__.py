"""What PowerShell and cmd share, and cmd itself. Their commands become those of a POSIX shell."""
