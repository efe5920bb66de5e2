"""The scalar unit: bit operations, its data cache, system registers and watchpoints."""
