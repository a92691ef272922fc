"""What a finished detector goes through before it ships."""
