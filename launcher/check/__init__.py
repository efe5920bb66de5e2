"""The check command. Its own process only hands out subjects and prints their results."""
