"""Building Ascend C with g++: preprocessing, compiling, linking and the build cache."""
