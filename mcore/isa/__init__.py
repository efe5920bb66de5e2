"""What the hardware does: each instruction's pipe, regions and arithmetic, by unit."""
