"""Huawei's published measurements, and the kernels behind them rebuilt for mcore."""
