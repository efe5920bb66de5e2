"""The estimate of a launch's time on the chip. It reads traces, and knows no instruction."""
