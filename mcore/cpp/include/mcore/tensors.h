// Tensors are plain values, so that taking a view of one needs no call.
#pragma once

namespace mcore {
// What the two kinds of tensor share. `Self<T>` is the tensor's own class.
template <template <class> class Self, class Kind, class T>
struct Typed : Kind {
    using PrimType = T;
    AscendC::ShapeInfo shape;
    MCORE_UNWATCHED Typed() { this->type = mcore::type<T>.name; }

    MCORE_UNWATCHED Self<T> operator[](int64_t offset) const {
        Self<T> view = static_cast<const Self<T>&>(*this);
        const int64_t shift = offset * bits<T> / 8;
        view.address += shift;
        // As on the chip, a view of GM keeps the size of the whole tensor.
        if constexpr (std::is_same_v<Kind, Local>)
            view.bytes = view.bytes > shift ? view.bytes - shift : 0;
        return view;
    }
    template <class U>
    Self<U> ReinterpretCast() const {
        Self<U> view;
        static_cast<Kind&>(view) = *this;
        view.type = mcore::type<U>.name;
        return view;
    }
    void SetShapeInfo(const AscendC::ShapeInfo& info) { shape = info; }
    AscendC::ShapeInfo GetShapeInfo() const { return shape; }
    MCORE_INLINE T GetValue(int64_t index) const {
        if constexpr (!is_word<T>) return call<T>(".get_value", *this, Operand(index));
        else if constexpr (std::is_integral_v<T>) return mcore::load<Word<T>>(*this, index);
        else return __builtin_bit_cast(T, mcore::load<Word<T>>(*this, index));
    }
    template <class U>
    MCORE_INLINE void SetValue(int64_t index, U value) const {
        if constexpr (is_word<T>) mcore::store(*this, index, __builtin_bit_cast(Word<T>, T(value)));
        else call(".set_value", *this, Operand(index), Operand(T(value)));
    }
};

// `a + b` on tensors does nothing until it is assigned, and then fills the whole of its target.
template <class Work>
struct Expression { Work work; };
template <class Work>
Expression(Work) -> Expression<Work>;
}  // namespace mcore

namespace AscendC {

using QuePosition = TPosition;
using mcore::TBuffAddr;

template <class T>
struct SizeOfBits { static constexpr uint32_t value = mcore::bits<T>; };

template <class T>
struct LocalTensor : mcore::Typed<LocalTensor, mcore::Local, T> {
    LocalTensor() = default;
    LocalTensor(TPosition position, int64_t address, int64_t size) {
        MCORE_BUFFER_AT(position);
        *this = mcore::call<LocalTensor>("mcore.asc:LocalTensor", mcore::type<T>, position, address,
                                         size);
    }

    template <class Work>
    void operator=(const mcore::Expression<Work>& expression) { expression.work(*this); }
#define MCORE_OPERATOR(sign, callee, count, ...)                                     \
    auto operator sign(const LocalTensor& other) const {                             \
        return mcore::Expression{[a = *this, b = other](const auto& to) {            \
            mcore::call("mcore.asc:" callee, __VA_ARGS__, int64_t(count));           \
        }};                                                                          \
    }
#define MCORE_ARITHMETIC(sign, callee) MCORE_OPERATOR(sign, callee, to.GetSize(), to, a, b)
#define MCORE_HALF_WORDS(tensor) tensor.template ReinterpretCast<uint16_t>()
#define MCORE_BITWISE(sign, callee)                                                        \
    MCORE_OPERATOR(sign, callee, to.GetLength() / 2, MCORE_HALF_WORDS(to), MCORE_HALF_WORDS(a), \
                   MCORE_HALF_WORDS(b))
#define MCORE_COMPARISON(sign, mode) \
    MCORE_OPERATOR(sign, "compare", a.GetSize(), to, a, b, CMPMODE::mode)
    MCORE_ARITHMETIC(+, "add") MCORE_ARITHMETIC(-, "sub")
    MCORE_ARITHMETIC(*, "mul") MCORE_ARITHMETIC(/, "div")
    MCORE_BITWISE(&, "bitwise_and") MCORE_BITWISE(|, "bitwise_or")
    MCORE_COMPARISON(<, LT) MCORE_COMPARISON(<=, LE) MCORE_COMPARISON(==, EQ)
    MCORE_COMPARISON(>, GT) MCORE_COMPARISON(>=, GE) MCORE_COMPARISON(!=, NE)

    MCORE_UNWATCHED uint64_t GetPhyAddr(int64_t offset = 0) const {
        const int64_t shift = offset * mcore::bits<T> / 8, owner = mcore_is_in_ub() ? this->owner : -1;
        if (MCORE_REGISTER_VECTORS && mcore_is_in_ub()) mcore::expose(owner);
        mcore::addressed = {uint64_t(this->address + shift), this->bytes > shift ? this->bytes - shift : 0, owner};
        return mcore::addressed.address;
    }
    MCORE_UNWATCHED __ubuf__ T& operator()(int64_t offset) const {
        if (uint64_t(offset) >= GetSize()) mcore::call("confine", *this, mcore::Operand(offset));
        return *reinterpret_cast<T*>(mcore_pointer(offset));
    }
    TBufHandle GetBufferHandle() const { return TBufHandle(mcore_pointer(0)); }
    int32_t GetPosition() const { return this->position; }
    MCORE_UNWATCHED uint32_t GetSize() const { return this->bytes * 8 / mcore::bits<T>; }
    uint32_t GetLength() const { return this->bytes; }
    void SetSize(uint32_t size) { this->bytes = size * mcore::bits<T> / 8; }
    void SetAddr(const TBuffAddr& where) { this->address_ = where; }
    void InitBuffer(uint32_t address, uint32_t size) { this->address = address, SetSize(size); }
    void SetBufferLen(uint32_t bytes) { this->bytes = bytes; }
    template <class U>
    void SetAddrWithOffset(const LocalTensor<U>& from, uint32_t offset) {
        *this = from[offset].template ReinterpretCast<T>();
    }

private:
    MCORE_UNWATCHED bool mcore_is_in_ub() const {
        return TPosition(this->position) >= TPosition::VECIN && TPosition(this->position) <= TPosition::VECCALC;
    }
    MCORE_UNWATCHED uint64_t mcore_pointer(int64_t offset) const {
        const uint64_t address = GetPhyAddr(offset);
        return mcore_is_in_ub() ? mcore::IntoTensor::of(address) : address;
    }
};

template <class T>
struct GlobalTensor : mcore::Typed<GlobalTensor, mcore::Global, T> {
    void SetGlobalBuffer(const __gm__ T* buffer) { SetGlobalBuffer(buffer, 0), this->bytes = -1; }
    void SetGlobalBuffer(const __gm__ T* buffer, uint64_t size) {
        this->address = int64_t(mcore::windowed((const void*)buffer));
        this->owner = mcore::window_at((void*)this->address);
        this->bytes = size * mcore::bits<T> / 8;
    }
    MCORE_INLINE __gm__ T* GetPhyAddr(int64_t offset = 0) const {
        return reinterpret_cast<T*>(this->address + offset * mcore::bits<T> / 8);
    }
    MCORE_INLINE __gm__ T& operator()(int64_t offset) const { return *GetPhyAddr(offset); }
    // Python reports a size that was never given.
    uint64_t GetSize() const {
        if (this->bytes < 0) return mcore::call<uint64_t>(".get_size", *this);
        return this->bytes * 8 / mcore::bits<T>;
    }
    template <CacheRwMode = CacheRwMode::RW>
    void SetL2CacheHint(CacheMode mode) { this->bypass_l2 = mode == CacheMode::CACHE_MODE_DISABLE; }
};

// A list of tensors in GM: the offset of its pointers, then each tensor's rank, index and shape.
template <class T>
struct TensorDesc {
    uint64_t *shape = nullptr, dim = 0, index = 0;
    __gm__ T* data = nullptr;
    void SetShapeAddr(uint64_t* room) { shape = room; }
    uint64_t GetDim() { return dim; }
    uint64_t GetIndex() { return index; }
    uint64_t GetShape(uint32_t axis) { return shape[axis]; }
    __gm__ T* GetDataPtr() { return data; }
};

class ListTensorDesc {
    uint64_t* words = nullptr;
    uint32_t Dim() { return uint32_t(words[1]); }
    uint32_t Stride() { return Dim() ? Dim() + 1 : 2; }

public:
    ListTensorDesc() = default;
    ListTensorDesc(void* data, uint32_t = 0, uint32_t = 0) { Init(data); }
    void Init(void* data, uint32_t = 0, uint32_t = 0) { words = static_cast<uint64_t*>(data); }
    uint32_t GetSize() { return Dim() || words[2] != ~0u ? (words[0] / 8 - 1) / Stride() : words[1] >> 32; }
    template <class T>
    __gm__ T* GetDataPtr(uint32_t index) {
        return static_cast<T*>(mcore::windowed((void*)words[words[0] / 8 + index]));
    }
    template <class T>
    void GetDesc(TensorDesc<T>& desc, uint32_t index) {
        const uint64_t* entry = words + 1 + index * Stride();
        desc.dim = uint32_t(entry[0]), desc.index = index;
        desc.data = GetDataPtr<T>(index);
        for (uint32_t i = 0; desc.shape && i < desc.dim; ++i) desc.shape[i] = entry[1 + i];
    }
};

}  // namespace AscendC
