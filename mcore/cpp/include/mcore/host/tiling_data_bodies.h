// The members of `TilingDef`. Operator projects link them once, and a program compiles its own.
#pragma once

#ifdef MCORE_HOST
#define MCORE_BODY
#else
#define MCORE_BODY inline
#endif

namespace optiling {

MCORE_BODY TilingDef::TilingDef() = default;
MCORE_BODY TilingDef::TilingDef(const TilingDef&) = default;
MCORE_BODY TilingDef& TilingDef::operator=(const TilingDef&) = default;
MCORE_BODY TilingDef::~TilingDef() = default;

inline size_t mcore_aligned(size_t offset, size_t unit) { return (offset + unit - 1) / unit * unit; }

MCORE_BODY size_t TilingDef::mcore_add(const char* name, const char* type, size_t bytes, size_t count) {
    const size_t offset = mcore_aligned(mcore_size, bytes);
    mcore_fields.push_back({name, type, offset, count, 0});
    mcore_size = offset + bytes * std::max<size_t>(count, 1);
    return offset;
}

MCORE_BODY size_t TilingDef::mcore_add(const char* name, const TilingDef& nested) {
    const size_t offset = mcore_aligned(mcore_size, 8);
    mcore_fields.push_back({name, nullptr, offset, 0, (const char*)&nested - (const char*)this});
    mcore_size = offset + nested.mcore_size;
    return offset;
}

MCORE_BODY void TilingDef::mcore_finish(const char* name, void* bytes) {
    mcore_name = name, mcore_size = mcore_aligned(mcore_size, 8);
    if (!bytes) mcore_owned.reset(new uint8_t[mcore_size]());
    SetDataPtr(bytes ? bytes : mcore_owned.get());
}

MCORE_BODY void TilingDef::SetDataPtr(void* bytes) {
    mcore_bytes = static_cast<uint8_t*>(bytes);
    for (const McoreField& field : mcore_fields) {
        if (field.type) continue;
        auto& nested = const_cast<TilingDef&>(mcore_nested(field));
        nested.mcore_owned = mcore_owned;
        nested.SetDataPtr(mcore_bytes + field.offset);
    }
}

MCORE_BODY void TilingDef::SaveToBuffer(void* to, size_t room) const {
    if (mcore_size <= room) memmove(to, mcore_bytes, mcore_size);
    else fprintf(stderr, "%s does not fit the %zu bytes given\n", mcore_name, room);
}

}  // namespace optiling
