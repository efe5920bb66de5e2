"""What transpose, broadcast_to and strided_slice share. Each of them is a strided copy."""
