"""The command without a name: one operator, run once and compared."""
