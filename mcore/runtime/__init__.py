"""The host side: devices, GM, worker processes and what connects them."""
