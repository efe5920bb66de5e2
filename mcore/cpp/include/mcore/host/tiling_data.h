// Tiling data that is declared with macros, in its host form.
//
// A field is aligned to its element. Unlike C, a nested struct starts at a multiple of 8, and
// every struct's size is one. project/tiling_structs.py writes the kernel's form.
#pragma once

namespace optiling {

// As in the toolkit, a copy shares the bytes of its original.
class TilingDef {
public:
    size_t GetDataSize() const { return mcore_size; }
    const char* GetTilingClassName() const { return mcore_name; }
    void SaveToBuffer(void* to, size_t room) const;
    void SetDataPtr(void* bytes);

    struct McoreField {
        const char *name, *type;
        size_t offset, count;
        ptrdiff_t nested;  // From this object to the member, if the field is a struct.
    };
    const TilingDef& mcore_nested(const McoreField& field) const {
        return *reinterpret_cast<const TilingDef*>((const char*)this + field.nested);
    }
    std::vector<McoreField> mcore_fields;

protected:
    TilingDef();
    TilingDef(const TilingDef&);
    TilingDef& operator=(const TilingDef&);
    ~TilingDef();
    size_t mcore_add(const char* name, const char* type, size_t bytes, size_t count);
    size_t mcore_add(const char* name, const TilingDef& nested);
    void mcore_finish(const char* name, void* bytes);
    uint8_t* mcore_bytes = nullptr;

private:
    const char* mcore_name = "";
    size_t mcore_size = 0;
    std::shared_ptr<uint8_t[]> mcore_owned;
};

}  // namespace optiling

namespace mcore {

// The name of a field's type in numpy.
template <class T>
constexpr const char* field_type() {
    constexpr const char* names[][4] = {{"uint8", "uint16", "uint32", "uint64"},
                                        {"int8", "int16", "int32", "int64"},
                                        {"", "", "float32", "float64"}};
    if constexpr (std::is_enum_v<T>) return field_type<std::underlying_type_t<T>>();
    else if constexpr (std::is_same_v<T, bool>) return "bool";
    else return names[std::is_floating_point_v<T> ? 2
                        : std::is_signed_v<T>][__builtin_ctz(sizeof(T))];
}

bool add_tiling_struct(const char* type_and_key, optiling::TilingDef* (*make)());

}  // namespace mcore

#define BEGIN_TILING_DATA_DEF(Name)                           \
    class Name : public ::optiling::TilingDef {               \
    public:                                                   \
        Name() { mcore_finish(#Name, nullptr); }              \
        explicit Name(void* at) { mcore_finish(#Name, at); }
#define TILING_DATA_FIELD_DEF(Type, name)                                                     \
public:                                                                                       \
    void set_##name(Type value) { *(Type*)(mcore_bytes + name##_at_) = name##_ = value; }     \
    Type get_##name() const { return name##_; }                                               \
                                                                                              \
private:                                                                                      \
    Type name##_{};                                                                           \
    size_t name##_at_ = mcore_add(#name, ::mcore::field_type<Type>(), sizeof(Type), 0);
#define TILING_DATA_FIELD_DEF_ARR(Type, count, name)                                          \
public:                                                                                       \
    void set_##name(const Type* items) { memmove(get_##name(), items, sizeof(Type) * (count)); } \
    Type* get_##name() const { return (Type*)(mcore_bytes + name##_at_); }                    \
                                                                                              \
private:                                                                                      \
    size_t name##_at_ = mcore_add(#name, ::mcore::field_type<Type>(), sizeof(Type), count);
#define TILING_DATA_FIELD_DEF_STRUCT(Type, name) \
public:                                          \
    Type name;                                   \
                                                 \
private:                                         \
    size_t name##_at_ = mcore_add(#name, name);
#define END_TILING_DATA_DEF };
#define REGISTER_TILING_DATA_CLASS(type, Name)                                               \
    static const bool MCORE_UNIQUE(mcore_struct_, __COUNTER__) =                             \
        ::mcore::add_tiling_struct(#type, []() -> ::optiling::TilingDef* { return new Name; });
