"""The scale command: a study, with its tables and plots."""
