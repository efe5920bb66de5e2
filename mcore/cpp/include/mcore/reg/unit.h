// What a kernel's register-level code calls. The functions are in cpp/native/vector_unit.
//
// The headers in this folder have no directives, since bindings/registers.py adds them to a source
// that is already preprocessed, and only if it uses registers.
namespace mcore::reg {

constexpr int WIDTH = 256;

// Bytes of UB that a register's lanes were loaded from. They count as read once a lane is used.
struct Read {
    uint32_t start;
    uint16_t bytes;
    uint16_t span;  // How many bytes of UB stand behind the whole register.
};

// The loads that a value derives from, and that a store of it must therefore wait for.
struct Sources {
    static constexpr int SITES = 256;  // A function's further loads have no bit, so they order nothing.
    uint64_t sites[SITES / 64];
    uint64_t latest;  // The time of the last of them, or 0.
    void operator|=(const Sources& other) {
        for (int i = 0; i < SITES / 64; ++i) sites[i] |= other.sites[i];
        latest = latest > other.latest ? latest : other.latest;
    }
};

// A vector register, or a mask, which has a byte of 0 or 1 for each of its bits.
struct alignas(32) Register {
    uint8_t bytes[WIDTH];
    uint8_t shadow[WIDTH];  // For each byte, 0 or the label of a `Taint`. Valid only if `tainted`.
    Read reads[6];
    Sources sources;
    uint32_t history;  // What made its bytes, while lanes are traced. See history.cpp.
    uint8_t read_count;
    bool tainted;
};

// How to take a register. A `pair` has the low halves of its elements, and then the high ones.
struct Kind {
    Element element;
    uint8_t size;
    bool pair;
};

constexpr Kind BYTES{Element::u8, 1, false};

struct Mode {
    bool merging;
    bool keeps_subnormals;
};

struct Conversion {
    int8_t layout;      // Which narrow slot of each wide lane is used.
    int8_t saturation;  // 1, 0, or -1 if the control register alone decides.
    int8_t rounding;    // A `RoundMode`.
    bool merging;
};

// The bytes that are kept between unaligned loads, or between unaligned stores.
struct Unaligned {
    int64_t primed[2] = {-1, -1};  // The blocks of UB from which a load may start.
    int64_t start = 0;             // Where the held bytes belong.
    int held = 0, site = 0;
    uint8_t bytes[32], shadow[32];
    Sources sources;
    const void* source;  // The register that they came from.
};

void blank(Register&);
// `begin` returns false on a cube core, which skips vector functions. `frame` and `stack` are the
// frame and the stack pointer of the function that has the scope.
bool begin(const void* frame, const void* stack);
void end();
// These change a scalar until the function ends. `take` returns the count before it is lowered.
void advance(void* pointer_variable, int64_t bytes);
uint32_t take(uint32_t& remaining, uint32_t lanes);

void compute(Operation, Kind, Mode, Register* dst, const Register* a, const Register* b,
             const Register& mask);
void compute(Operation, Kind, Mode, Register* dst, const Register* a, uint64_t b, const Register& mask);
void compare(int how, Kind, Register& dst, const Register* a, const Register* b, const Register& mask);
void compare(int how, Kind, Register& dst, const Register* a, uint64_t b, const Register& mask);
void add_with_carry(bool subtracts, Register& carry, Register& dst, const Register& a,
                    const Register& b, const Register* carried, const Register& mask);
void multiply_long(Kind, Register& low, Register& high, const Register& a, const Register& b,
                   const Register& mask);
void modulus(Kind from, Register& dst, const Register* src, const Register& mask);
void exp_sub(Kind from, int layout, Register& dst, const Register& a, const Register& b,
             const Register& mask);
void cast(Kind to, Kind from, Conversion, Register* dst, const Register* src, const Register& mask);
uint64_t cast(Kind to, Kind from, Conversion, uint64_t element);
void reduce(int how, Kind to, Kind from, int group_bytes, Register* dst, const Register* src,
            const Register& mask);
void histogram(int bin, bool cumulative, Register& dst, const Register& src, const Register& mask);

// A null mask enables every lane.
void fill(Kind, bool merging, Register* dst, uint64_t bits, const Register* mask);
void spread(Kind, bool merging, bool highest, Register* dst, const Register* src, const Register& mask);
void move(Kind, bool merging, Register* dst, const Register* src, const Register* mask);
void select(Kind, Register* dst, const Register* a, const Register* b, const Register& mask);
void count_up(Kind, bool downwards, Register* dst, uint64_t first);
void interleave(Kind, Register* low, Register* high, const Register* a, const Register* b);
void deinterleave(Kind, Register* even, Register* odd, const Register* a, const Register* b);
void pack(int narrow_size, bool high, Register& dst, const Register& src);
void unpack(Kind from, bool high, Register& dst, const Register& src);
void unpack_to_pair(Kind from, Register* dst, const Register& src);
void permute(int size, Register& dst, const Register& src, const Register& index);
void squeeze(int size, bool counted, Register& dst, const Register& src, const Register& mask);
void count_enabled(int size, Register& dst, const Register& mask);
void enable(Register& mask, int size, uint32_t count, int step);
void mask_from_bits(Register& mask, int size, const Register& src, int offset);
void mask_from_register(Register& mask, int size);

// The numbers of modes are those of `LoadDist`, `StoreDist` and `MaskDist`.
void load(int mode, Kind, Register* dst, Register* second, const void* from);
void store(int mode, Kind, const void* to, const Register* src, const Register* second,
           const Register& mask);
void load_blocks(int size, Register& dst, const void* from, uint16_t stride, const Register& mask);
void store_blocks(int size, const void* to, const Register& src, uint16_t stride, const Register& mask);
void load_mask(int mode, Register& mask, const void* from);
void store_mask(int mode, const void* to, const Register& mask);
void gather(Kind to, int size, Kind indices, Register* dst, const void* from, const Register* index,
            const Register& mask);
void gather_blocks(int size, Register& dst, const void* from, const Register& index, const Register& mask);
void scatter(Kind, Kind indices, const void* to, const Register* src, const Register* index,
             const Register& mask);
void barrier(int from, int to);

// `advance` is how far the next load starts, or -1 if the kernel does not say.
void prime(Unaligned&, const void* from);
void load_unaligned(Kind, Register* dst, Unaligned&, const void* from, int64_t advance);
void store_unaligned(Kind, const void* to, const Register* src, Unaligned&, int64_t bytes);
void store_mask_unaligned(int size, const void* to, const Register& mask, Unaligned&);
void store_squeezed(const void* base, const Register& src, Unaligned&, bool advances);
void flush(Unaligned&, const void* end);  // `end` may be null.
void clear_address_register();
int64_t address_register();

}  // namespace mcore::reg
