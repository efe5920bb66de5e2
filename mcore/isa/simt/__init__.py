"""SIMT functions of the 950. Their threads run natively, and this says what they are to a core."""
