// File helpers that kernel tests expect beside tikicpulib.h. A program's own header comes first.
#pragma once
#include <cstdio>
#include <string>

inline bool ReadFile(const std::string& path, size_t& size, void* buffer, size_t room) {
    FILE* file = fopen(path.c_str(), "rb");
    if (!file) return perror(path.c_str()), false;
    const size_t length = (fseek(file, 0, SEEK_END), ftell(file));
    rewind(file);
    if (length <= room) size = fread(buffer, 1, length, file);
    else fprintf(stderr, "%s has %zu bytes, and the buffer only %zu\n", path.c_str(), length, room);
    return fclose(file), length <= room;
}

inline bool WriteFile(const std::string& path, const void* buffer, size_t size) {
    FILE* file = fopen(path.c_str(), "wb");
    if (!file) return perror(path.c_str()), false;
    const bool whole = fwrite(buffer, 1, size, file) == size;
    return fclose(file) == 0 && whole;
}
