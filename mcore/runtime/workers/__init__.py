"""The process of each core: how the host starts and talks to it, and what it does."""
