// Packing a kernel's template arguments into a tiling key. project/keys.py unpacks them.
#pragma once
#include "mcore/key_constants.h"

namespace mcore {

struct KeyField {
    const char* name;
    uint32_t bits;
    std::vector<uint64_t> listed;  // For a UINT, whose index is stored: its form, then its numbers.
};
struct KeyValue {
    uint64_t word;
    template <class T> KeyValue(T value) : word(uint64_t(value)) {}
};
inline std::vector<uint64_t> key_words(std::initializer_list<KeyValue> values) {
    std::vector<uint64_t> words;
    for (const KeyValue& value : values) words.push_back(value.word);
    return words;
}
uint64_t pack_key(const std::vector<KeyField>& fields, const std::vector<uint64_t>& values);

}  // namespace mcore

constexpr uint64_t INVALID_TILING_KEY = ~uint64_t(0);

#define ASCENDC_TPL_BOOL_DECL(name, ...) ::mcore::KeyField{#name, 1}
#define ASCENDC_TPL_DTYPE_DECL(name, ...) ::mcore::KeyField{#name, 8}
#define ASCENDC_TPL_DATATYPE_DECL(name, ...) ::mcore::KeyField{#name, 8}
#define ASCENDC_TPL_FORMAT_DECL(name, ...) ::mcore::KeyField{#name, 8}
#define ASCENDC_TPL_KERNEL_TYPE_DECL(name, ...) ::mcore::KeyField{#name, 8}
#define ASCENDC_TPL_UINT_DECL(name, bits, ...) ::mcore::KeyField{#name, bits, {__VA_ARGS__}}
#define ASCENDC_TPL_ARGS_DECL(type, ...) \
    static const std::vector<::mcore::KeyField> mcore_key_fields{__VA_ARGS__}
#define ASCENDC_TPL_SEL(...)
#define GET_TPL_TILING_KEY(...) ::mcore::pack_key(mcore_key_fields, ::mcore::key_words({__VA_ARGS__}))
#define ASCENDC_TPL_SEL_PARAM(context, ...) (context)->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))
