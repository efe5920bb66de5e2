// The bounds-checked forms of the C library's string functions.
#pragma once
#include <cstdarg>
#include <cstdio>
#include <cstring>

using errno_t = int;
#define EOK 0
#define SECUREC_MEM_MAX_LEN 0x7fffffffUL
#define SECUREC_STRING_MAX_LEN 0x7fffffffUL

namespace mcore {
constexpr errno_t SECUREC_INVALID = 22, SECUREC_RANGE = 34, SECUREC_RESET = 128;
}

inline errno_t memset_s(void* to, size_t room, int byte, size_t count) {
    if (!room || room > SECUREC_MEM_MAX_LEN) return mcore::SECUREC_RANGE;
    if (!to) return mcore::SECUREC_INVALID;
    memset(to, byte, count < room ? count : room);
    return count > room ? mcore::SECUREC_RANGE | mcore::SECUREC_RESET : EOK;
}

// A copy that fails clears its destination.
inline errno_t memmove_s(void* to, size_t room, const void* from, size_t count) {
    if (!room || room > SECUREC_MEM_MAX_LEN) return mcore::SECUREC_RANGE;
    if (!to) return mcore::SECUREC_INVALID;
    if (from && count <= room) return memmove(to, from, count), EOK;
    memset(to, 0, room);
    return (from ? mcore::SECUREC_RANGE : mcore::SECUREC_INVALID) | mcore::SECUREC_RESET;
}
inline errno_t memcpy_s(void* to, size_t room, const void* from, size_t count) {
    return memmove_s(to, room, from, count);
}

inline errno_t strncpy_s(char* to, size_t room, const char* from, size_t most) {
    const size_t length = from ? strnlen(from, most) : 0;
    if (to && room && length >= room) return *to = 0, mcore::SECUREC_RANGE | mcore::SECUREC_RESET;
    const errno_t status = memmove_s(to, room, from, length);
    if (status == EOK) to[length] = 0;
    return status;
}
inline errno_t strcpy_s(char* to, size_t room, const char* from) {
    return strncpy_s(to, room, from, room);
}
inline errno_t strcat_s(char* to, size_t room, const char* from) {
    const size_t used = to ? strnlen(to, room) : 0;
    return strcpy_s(to + used, room - used, from);
}

// These give -1 if the text had to be cut short.
inline int vsnprintf_s(char* to, size_t room, size_t most, const char* format, va_list values) {
    if (!to || !room || !format) return -1;
    const size_t size = most < room ? most + 1 : room;
    const int length = vsnprintf(to, size, format, values);
    return size_t(length) < size ? length : -1;
}
inline int vsprintf_s(char* to, size_t room, const char* format, va_list values) {
    return vsnprintf_s(to, room, room, format, values);
}
template <class... Values>
int snprintf_s(char* to, size_t room, size_t most, const char* format, Values... values) {
    if (!to || !room || !format) return -1;
    const size_t size = most < room ? most + 1 : room;
    const int length = snprintf(to, size, format, values...);
    return size_t(length) < size ? length : -1;
}
template <class... Values>
int sprintf_s(char* to, size_t room, const char* format, Values... values) {
    return snprintf_s(to, room, room, format, values...);
}
