"""What lets a pyasc script run unedited: its import names, and torch's NPU device."""
