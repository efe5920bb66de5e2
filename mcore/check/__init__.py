"""The checker. It reads traces and knows no instruction."""
