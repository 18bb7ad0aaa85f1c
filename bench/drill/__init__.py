"""What clients see when the primary is sick, direct and through backstay."""
