// The 950's calls outside vector functions whose parameters differ from those in Python.

//: MutexID
using NAME = uint8_t;

//: Mutex
struct NAME {
    template <pipe_t pipe>
    static void Lock(uint8_t id) { mcore::call("mcore.isa.sync.mutex:lock", pipe, int64_t(id)); }
    template <pipe_t pipe>
    static void Unlock(uint8_t id) { mcore::call("mcore.isa.sync.mutex:unlock", pipe, int64_t(id)); }
};

//: AllocMutexID
inline uint8_t NAME() { return mcore::call<uint8_t>("mcore.isa.sync.mutex:allocate"); }

//: ReleaseMutexID
inline void NAME(uint8_t id) { mcore::call("mcore.isa.sync.mutex:release", int64_t(id)); }

//: Sort
template <class... Tensors>
void mcore_sort(SortConfig config, uint32_t count, const Tensors&... tensors) {
    mcore::call("mcore.isa.reg.library:radix_sort", tensors..., count, config.isDescend);
}
template <class T, class U, bool, SortConfig config>
void Sort(mcore::In dst, mcore::In dst_index, mcore::In src, mcore::In src_index, mcore::In temp, uint32_t count) {
    mcore_sort(config, count, dst, dst_index, src, src_index, temp);
}
template <class T, class U, bool, SortConfig config>
void Sort(mcore::In dst, mcore::In dst_index, mcore::In src, mcore::In src_index, uint32_t count) {
    mcore_sort(config, count, dst, dst_index, src, src_index, mcore::none);
}
template <class T, bool, SortConfig config>
void Sort(mcore::In dst, mcore::In dst_index, mcore::In src, mcore::In temp, uint32_t count) {
    mcore_sort(config, count, dst, dst_index, src, mcore::none, temp);
}
template <class T, bool, SortConfig config, class Second, class Third>
void Sort(mcore::In dst, const LocalTensor<Second>& second, const LocalTensor<Third>& third, uint32_t count) {
    if constexpr (std::is_same_v<Second, uint32_t> && std::is_same_v<Third, T>) {
        mcore_sort(config, count, dst, mcore::In(second), mcore::In(third), mcore::none, mcore::none);
    } else {
        mcore_sort(config, count, dst, mcore::none, mcore::In(second), mcore::none, mcore::In(third));
    }
}
template <class T, bool, SortConfig config>
void Sort(mcore::In dst, mcore::In src, uint32_t count) {
    mcore_sort(config, count, dst, mcore::none, src, mcore::none, mcore::none);
}

//: PhiloxRandom
using PhiloxKey = uint32_t[2];
using PhiloxCounter = uint32_t[4];
struct PhiloxRandomParams { uint32_t stride, row, column; };
template <uint16_t rounds = 7, class = void>
void NAME(mcore::In dst, const PhiloxKey& key, const PhiloxCounter& counter, const PhiloxRandomParams& rows) {
    mcore::call("mcore.isa.reg.library:philox_random", dst, mcore::List<int64_t, 2>(key),
                mcore::List<int64_t, 4>(counter), int64_t(rounds), rows.stride, rows.row, rows.column);
}
template <uint16_t rounds = 7, class = void>
void NAME(mcore::In dst, const PhiloxKey& key, const PhiloxCounter& counter, uint16_t count) {
    NAME<rounds>(dst, key, counter, PhiloxRandomParams{count, 1, count});
}

//: NumericLimits
template <class T>
class NAME {
    static constexpr bool floats = mcore::is_float<T>;
    static constexpr int fraction_bits = sizeof(T) == 4 ? 23 : std::is_same_v<T, half> ? 10 : 7;
    static constexpr uint64_t sign = 1ul << (8 * sizeof(T) - 1), normal = 1ul << fraction_bits;
    static constexpr uint64_t infinity = sign - normal, lowest = std::is_signed_v<T> ? sign : 0;
    static constexpr T of(uint64_t bits) { return __builtin_bit_cast(T, mcore::Word<T>(bits)); }
    static void fill(mcore::In dst, T value, uint32_t count) {
        mcore::call("mcore.asc:duplicate", dst, mcore::Operand(value), count);
    }

public:
    static constexpr T Max() { return of(floats ? infinity - 1 : ~lowest); }
    static constexpr T Lowest() { return of(floats ? sign | (infinity - 1) : lowest); }
    static constexpr T Min() { return of(floats ? normal : lowest); }
    static constexpr T Infinity() { return of(infinity); }
    static constexpr T NegativeInfinity() { return of(sign | infinity); }
    static constexpr T QuietNaN() { return of(infinity | normal / 2); }
    static constexpr T SignalingNaN() { return of(infinity | normal / 4); }
    static constexpr T DeNormMin() { return of(1); }
    static void Max(mcore::In dst, uint32_t count) { fill(dst, Max(), count); }
    static void Lowest(mcore::In dst, uint32_t count) { fill(dst, Lowest(), count); }
    static void Min(mcore::In dst, uint32_t count) { fill(dst, Min(), count); }
    static void Infinity(mcore::In dst, uint32_t count) { fill(dst, Infinity(), count); }
    static void NegativeInfinity(mcore::In dst, uint32_t count) { fill(dst, NegativeInfinity(), count); }
    static void QuietNaN(mcore::In dst, uint32_t count) { fill(dst, QuietNaN(), count); }
    static void SignalingNaN(mcore::In dst, uint32_t count) { fill(dst, SignalingNaN(), count); }
    static void DeNormMin(mcore::In dst, uint32_t count) { fill(dst, DeNormMin(), count); }
};

//: Adds=adds Subs=subs Muls=muls Divs=divs Maxs=maxs Mins=mins Ands=ands Ors=ors
// The scalar may come first, or be the first element of a tensor.
template <class = void, bool = true, auto config = 1, class A, class B>
    requires std::is_base_of_v<mcore::Local, B> || std::is_class_v<decltype(config)>
void NAME(mcore::In dst, const A& a, const B& b, int64_t count) {
    int64_t single = std::is_base_of_v<mcore::Local, A> ? 1 : 0;
    if constexpr (std::is_class_v<decltype(config)>) single = config.scalarTensorIndex;
    if constexpr (!std::is_base_of_v<mcore::Local, B>) single = 1;
    mcore::call("mcore.isa.reg.forms:compute", mcore::Name{"VALUE"}, dst, mcore::Source<A>(a), mcore::Source<B>(b),
                count, single);
}

//: Select
template <class = void, class = void, class Mode>
void NAME(mcore::In dst, mcore::In mask, const mcore::Operand& scalar, mcore::In src, Mode, int64_t count) {
    mcore::call("mcore.isa.reg.forms:select_scalar_first", dst, mask, scalar, src, count);
}

//: Duplicate
template <class = void, bool = true>
void NAME(mcore::In dst, mcore::In src, int64_t count) {
    using Shape = mcore::List<int64_t, 1>;
    mcore::call("mcore.isa.reg.forms:broadcast", dst, src, Shape{count}, Shape{1});
}

//: BroadcastTiling
struct NAME { uint32_t rank = 0; };
template <class = void, int = -1, uint32_t* = nullptr, uint32_t* = nullptr>
void GetBroadcastTilingInfo(uint32_t rank, const uint32_t*, const uint32_t*, bool, NAME& tiling) { tiling.rank = rank; }
template <class = void, int = -1, uint32_t* = nullptr, uint32_t* = nullptr, bool = false>
void Broadcast(mcore::In dst, mcore::In src, const uint32_t* dst_shape, const uint32_t* src_shape, NAME* tiling) {
    mcore::List<int64_t, 9> to({}), from({});
    to.take(dst_shape, tiling->rank), from.take(src_shape, tiling->rank);
    mcore::call("mcore.isa.reg.forms:broadcast", dst, src, to, from);
}

//: Truncate
template <class, auto mode>
void NAME(mcore::In dst, mcore::In src, int64_t count) {
    constexpr const char* roundings[] = {"rint", "rint", "floor", "ceil", "round", "trunc"};
    mcore::call("mcore.isa.reg.forms:compute", mcore::Name{roundings[int(mode)]}, dst, src, mcore::none, count);
}

//: DivConfig=Div ExpConfig=Exp LnConfig=Ln SqrtConfig=Sqrt
struct NAME { VALUEAlgo algo{}; };
template <class, NAME config>
void VALUE(mcore::In dst, mcore::In a, const auto& b, int64_t count) {
    mcore::call("mcore.isa.reg.forms:compute", mcore::Name{"VALUE"}, dst, a, b, count, int64_t(-1),
                mcore_keeps_subnormals(config.algo));
}
template <class T, NAME config>
void VALUE(mcore::In dst, mcore::In src, int64_t count) { VALUE<T, config>(dst, src, mcore::none, count); }

//: AtanConfig=Atan CosConfig=Cos ErfConfig=Erf FmodConfig=Fmod PowerConfig=Power SinConfig=Sin TanhConfig=Tanh
struct NAME { VALUEAlgo algo{}; uint32_t iterationNum = 0; };
template <class T, bool reuse, NAME config, class... Rest>
void VALUE(mcore::In dst, const Rest&... rest) {
    if constexpr (config.algo == VALUEAlgo{} || !mcore::is_float<T>) VALUE<T, reuse>(dst, rest...);
    else mcore::call("mcore.isa.reg.forms:precisely", mcore::Name{"VALUE"}, dst, mcore::Source<Rest>(rest)...);
}

//: AtomicAdd=add AtomicMax=max AtomicMin=min
template <class T>
std::remove_cv_t<T> NAME(T* address, std::remove_cv_t<T> value) {
    using Element = std::remove_cv_t<T>;
    return mcore::call<Element>("mcore.isa.scalar.atomics:atomic", mcore::Name{"VALUE"},
                                mcore::pointer(const_cast<Element*>(address)), mcore::Operand(value));
}

//: AtomicCas=atomic_cas AtomicExch=atomic_exch
template <class T, class... Values>
std::remove_cv_t<T> NAME(T* address, Values... values) {
    using Element = std::remove_cv_t<T>;
    return mcore::call<Element>("mcore.isa.scalar.atomics:VALUE", mcore::pointer(const_cast<Element*>(address)),
                                mcore::Operand(Element(values))...);
}
