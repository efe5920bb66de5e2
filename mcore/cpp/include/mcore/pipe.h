// Pipes, queues and allocators are handles to Python objects, which are made at first use.
#pragma once

namespace mcore {

class Object {
    mutable Handle handle{-1};

protected:
    bool made() const { return handle.number >= 0; }
    template <class... Arguments>
    MCORE_UNWATCHED Handle object(const char* type, Arguments... args) const {
        return handle.number >= 0 ? handle : handle = call<Handle>(type, args...);
    }
};

// `Self::self()` gives the handle.
template <class Self>
struct Queue : Object {
    using Position = AscendC::TPosition;
    template <class T>
    using Local = AscendC::LocalTensor<T>;

    template <class T>
    Local<T> AllocTensor() { return ask<Local<T>>(".alloc_tensor", type<T>); }
    template <class T>
    void AllocTensor(Local<T>& tensor) { tensor = AllocTensor<T>(); }
    template <class T>
    bool EnQue(const Local<T>& tensor) { return ask(".enque", tensor), true; }
    template <Position src, Position dst, class T>
    bool EnQue(const Local<T>& tensor) { return ask(".enque", tensor, src, dst), true; }
    template <class T>
    Local<T> DeQue() { return ask<Local<T>>(".deque", type<T>); }
    AscendC::TBufHandle DeQue() { return DeQue<uint8_t>().GetBufferHandle(); }
    template <class T>
    void DeQue(Local<T>& tensor) {
        if constexpr (Self::in_place) ask(".deque", tensor);
        else tensor = DeQue<T>();
    }
    template <Position src, Position dst, class T>
    Local<T> DeQue() { return ask<Local<T>>(".deque", type<T>, src, dst); }
    template <class T>
    void FreeTensor(const Local<T>& tensor) { ask(".free_tensor", tensor); }
    void FreeAllEvent() { ask(".free_all_event"); }
    bool VacantInQue() { return ask<bool>(".vacant_in_que"); }
    bool HasTensorInQue() { return ask<bool>(".has_tensor_in_que"); }
    bool HasIdleBuffer() { return ask<bool>(".has_idle_buffer"); }
    int32_t GetTensorCountInQue() { return ask<int32_t>(".get_tensor_count_in_que"); }

    // For a pool of the kernel's own design, whose buffers for one queue must be consecutive.
    void InitStartBufHandle(AscendC::TBufHandle, int64_t count, int64_t) { buffers = count; }
    template <class Pool>
    void InitBufHandle(Pool* pool, int64_t index, AscendC::TBufHandle, int64_t address,
                       int64_t bytes) {
        if (index && address != start + index * bytes)
            fail("unsupported", "a queue's buffers lie apart");
        if (index) return;
        const uint32_t next = pool->GetCurAddr();
        pool->SetCurAddr(start = address);
        pool->mcore_pool.InitBuffer(*static_cast<Self*>(this), buffers, bytes);
        pool->SetCurAddr(next);
    }

protected:
    int64_t buffers = 0, start = 0;
    template <class Result = void, class... Arguments>
    Result ask(const char* method, const Arguments&... args) const {
        return call<Result>(method, static_cast<const Self*>(this)->self(), args...);
    }
};

template <class Self>
struct Allocator : Object {
    template <class Queue>
    bool InitBuffer(Queue& queue, int64_t count, int64_t bytes) {
        return call(".init_buffer", self(), queue.self(), count, bytes), true;
    }
    template <class Buffer>
    bool InitBuffer(Buffer& buffer, int64_t bytes) {
        return call(".init_buffer", self(), buffer.self(), bytes), true;
    }
    template <class Pool, class... Shared>
    bool InitBufPool(Pool& pool, int64_t bytes, Shared&... shared) {
        return call(".init_buf_pool", self(), pool.self(), bytes, shared.self()...), true;
    }
    void Reset() { call(".reset", self()); }

private:
    Handle self() { return static_cast<Self*>(this)->self(); }
};

}  // namespace mcore

namespace AscendC {

// A queue's last template argument may point to these. All but scmBlockGroup are only hints.
struct TQueConfig {
    bool nd2nz = false, nz2nd = false, scmBlockGroup = false;
    uint32_t bufferLen = 0, bufferNumber = 0, consumerSize = 0;
    TPosition consumer[8] = {};
    bool enableStaticEvtId = false, enableLoopQueue = false;
};

// A queue's last template argument is a number, or the address of a TQueConfig.
template <auto mask>
constexpr int64_t mcore_bits_of() {
    if constexpr (std::is_pointer_v<decltype(mask)>) return mask->scmBlockGroup << 2;
    else return mask;
}

template <TPosition src, TPosition dst, int32_t depth, auto mask = 0>
struct TQueBind : mcore::Queue<TQueBind<src, dst, depth, mask>> {
    static constexpr bool in_place = depth == 0;
    mcore::Handle self() const {
        MCORE_BUFFER_AT(src);
        MCORE_BUFFER_AT(dst);
        return this->object("mcore.asc:TQueBind", src, dst, int64_t(depth), mcore_bits_of<mask>());
    }
};

template <TPosition position, int32_t depth, auto mask = 0>
struct TQue : mcore::Queue<TQue<position, depth, mask>> {
    static constexpr bool in_place = depth == 0;
    mcore::Handle self() const {
        MCORE_BUFFER_AT(position);
        return this->object("mcore.asc:TQue", position, int64_t(depth), mcore_bits_of<mask>());
    }
};

template <TPosition src, int32_t depth = 1, auto mask = 0>
using TSCM = TQueBind<src, TPosition::TSCM, depth, mask>;

template <TPosition position = TPosition::VECCALC>
struct TBuf : mcore::Queue<TBuf<position>> {
    mcore::Handle self() const {
        MCORE_BUFFER_AT(position);
        return this->object("mcore.asc:TBuf", position);
    }
    template <class T>
    MCORE_UNWATCHED LocalTensor<T> Get() const {
        // Scalar loops ask at every turn. Asking changes nothing, so it does not count as a call.
        if (const uint64_t calls = mcore_calls; asked_at != calls) {
            whole = this->template ask<mcore::Local>(".get", mcore::type<uint8_t>);
            asked_at = mcore_calls = calls;
        }
        LocalTensor<T> tensor;
        static_cast<mcore::TensorWords&>(tensor) = whole;
        return tensor;
    }
    template <class T>
    LocalTensor<T> Get(uint32_t size) const { return GetWithOffset<T>(size, 0); }
    template <class T>
    LocalTensor<T> GetWithOffset(uint32_t size, uint32_t offset) const {
        LocalTensor<T> tensor = Get<uint8_t>()[offset].template ReinterpretCast<T>();
        tensor.SetSize(size);
        return tensor;
    }
    // A TBuf has one buffer, so the handle tells nothing.
    mcore::TBuffAddr GetBufferAddr(TBufHandle) const { return Get<uint8_t>().address_; }
    void FreeBuffer(TBufHandle) const {}

private:
    mutable mcore::TensorWords whole;
    mutable uint64_t asked_at = 0;
};

template <TPosition position, uint32_t buffers = 4>
struct TBufPool : mcore::Allocator<TBufPool<position, buffers>> {
    ~TBufPool() { if (this->made() && mcore::on_core()) this->Reset(); }
    mcore::Handle self() const {
        return this->object("mcore.asc:TBufPool", position, int64_t(buffers));
    }
};

#define EXTERN_IMPL_BUFPOOL(Pool, position, buffers)                                        \
public:                                                                                     \
    AscendC::TBufPool<position, buffers> mcore_pool;                                        \
    uint8_t mcore_buffers = 0;                                                              \
    mcore::Handle self() const { return mcore_pool.self(); }                                \
    void Init() {}                                                                          \
    void Reset() { mcore_pool.Reset(), mcore_buffers = 0; }                                 \
    AscendC::TBufHandle GetBufHandle(uint8_t) { return nullptr; }                           \
    uint32_t GetCurAddr() { return mcore::call<uint32_t>(".get_cur_addr", self()); }        \
    void SetCurAddr(int64_t address) { mcore::call(".set_cur_addr", self(), address); }     \
    uint8_t GetCurBufSize() { return mcore_buffers; }                                       \
    void SetCurBufSize(uint8_t count) { mcore_buffers = count; }

struct TPipe;
inline TPipe* mcore_pipe;

struct TPipe : mcore::Allocator<TPipe> {
    // A global pipe is constructed before any core runs.
    TPipe() { mcore_pipe = this, mcore::on_core() && self().number; }
    ~TPipe() { if (made() && mcore::on_core()) Destroy(); }
    mcore::Handle self() const { return object("mcore.asc:TPipe"); }

    void Init() { mcore_pipe = this, mcore::call(".init", self()); }
    using Allocator::InitBuffer;
    // Each pair is an address and a length.
    template <class Queue, class... Addresses, class... Lengths>
    bool InitBuffer(Queue& queue, const Std::tuple<Addresses, Lengths>&... pairs) {
        return mcore::call(".place_buffers", self(), queue.self(),
                           mcore::List<int64_t, 0>{int64_t(Std::get<0>(pairs))...},
                           mcore::List<int64_t, 0>{int64_t(Std::get<1>(pairs))...}), true;
    }
    void Destroy() { mcore::call(".destroy", self()); }
    TEventID FetchEventID(HardEvent event) {
        return mcore::call<TEventID>(".fetch_event_id", self(), event);
    }
    template <HardEvent event>
    TEventID FetchEventID() { return FetchEventID(event); }
    template <HardEvent event>
    TEventID AllocEventID() { return mcore::call<TEventID>(".alloc_event_id", self(), event); }
    template <HardEvent event>
    void ReleaseEventID(int64_t id) { mcore::call(".release_event_id", self(), id, event); }
};

template <Hardware hardware = Hardware::UB>
struct LocalMemAllocator : mcore::Object {
    uint32_t GetCurAddr() const { return mcore::call<uint32_t>(".get_cur_addr", self()); }
    template <TPosition position, class T, uint32_t fixed = 0>
    LocalTensor<T> Alloc(int64_t size = fixed) {
        return mcore::call<LocalTensor<T>>(".alloc", self(), position, mcore::type<T>, size);
    }
    template <class T, uint32_t fixed = 0>
    LocalTensor<T> Alloc(int64_t size = fixed) {
        return mcore::call<LocalTensor<T>>(".alloc", self(), mcore::None{}, mcore::type<T>, size);
    }

private:
    mcore::Handle self() const {
        MCORE_BUFFER(true, false, hardware == Hardware::UB);
        return object("mcore.asc:LocalMemAllocator", hardware);
    }
};

template <class T, TPosition position>
bool PopStackBuffer(LocalTensor<T>& tensor) {
    MCORE_BUFFER_AT(position);
    tensor = mcore::call<LocalTensor<T>>("mcore.asc:pop_stack_buffer", mcore::type<T>, position);
    return true;
}

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr() {
    if (!AscendC::mcore_pipe) mcore::fail("queue", "GetTPipePtr is called before a TPipe is made");
    return AscendC::mcore_pipe;
}
namespace AscendC { using ::GetTPipePtr; }
