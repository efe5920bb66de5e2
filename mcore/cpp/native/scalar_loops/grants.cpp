// Asking for grants, and the accesses of tensors. accesses.cpp has those of pointers.
#include "scalar_loops/grants.h"
#include "simt/threads.h"

using namespace runtime;
using mcore::call, mcore::Limit, mcore::Operand, mcore::Tensor;

Site* runtime::slots[1 << SLOT_BITS];

namespace {

constexpr int64_t USES_BEFORE_ASKING = 8;  // Asking costs about as much as these.
constexpr size_t SITES = size_t(Limit::SITES), SLOTS = 1 << SLOT_BITS;

Site sites[SITES], **slot_of[SITES];
size_t site_count;

Site& site_of(uint64_t key) {
    size_t slot = key >> (64 - SLOT_BITS);
    while (slots[slot] && slots[slot]->key != key) slot = (slot + 1) % SLOTS;
    if (slots[slot]) return *slots[slot];
    if (site_count == SITES) return call("progressed"), forget_grants(), site_of(key);
    slot_of[site_count] = &slots[slot];
    return *(slots[slot] = &sites[site_count++]) = {.key = key};
}

void ask(Site& site, Access access) {
    const auto answer = (const mcore::Grant*)call<uint64_t>(
        "grant", int64_t(access.addressing), access.owner, mcore::Type{UNSIGNED[access.bits]}, access.writes);
    if (!answer) return;
    const mcore::Grant& grant = site.grant = *answer;
    site.has_conditions = grant.poison || grant.ready || grant.contested;
    site.source = {grant.site, grant.start & -8, access.bits, grant.in_gm, grant.in_gm && access.writes};
    open_source(site.source, grant.end);
}

template <class Word>
__attribute__((always_inline)) inline Word* granted(const Tensor& tensor, int64_t index, bool writes) {
    if (simt::stack_base) {
        const uint64_t start = tensor.position ? mcore::ub_address(tensor.address, mcore::ub_window(tensor.owner)) : tensor.address;
        const uint64_t at = start + index * sizeof(Word);
        return simt::access(at, sizeof(Word), int(simt::STORE) * writes, true), (Word*)at;
    }
    if (!job.grants || tensor.owner < 0 || uint64_t(index) + (1ul << 48) >> 49) return nullptr;
    const int64_t bias = tensor.position ? 0 : job.granules[tensor.owner].bias;
    const Addressing addressing = tensor.position ? Addressing::LOCAL_TENSOR : Addressing::GLOBAL_TENSOR;
    const Access access{tensor.owner, __builtin_ctz(sizeof(Word)), writes, addressing};
    return (Word*)admit(access, tensor.address - bias + index * sizeof(Word));
}

template <class Word, class... Value>
__attribute__((noinline)) auto through_python(Tensor tensor, int64_t index, Value... value) {
    tensor.type = mcore::type<Word>.name;
    if constexpr (sizeof...(value)) call(".set_value", tensor, Operand(index), Operand(value)...);
    else return call<Word>(".get_value", tensor, Operand(index));
}

}  // namespace

void runtime::forget_grants() {
    for (; site_count; --site_count) {
        *slot_of[site_count - 1] = nullptr, close_source(sites[site_count - 1].source);
    }
}

// The site, if it has a grant for the present stretch.
Site* runtime::open_site(uint64_t key, Access access) {
    if (!job.grants) return nullptr;
    Site& site = site_of(key);
    if (site.stretch == stretch) return &site;
    if (site.uses++ == USES_BEFORE_ASKING) ask(site, access);
    if (!site.source.leaves || is_true(site.grant.vetoes)) return nullptr;
    return site.stretch = stretch, &site;
}

bool runtime::meets_conditions(const Site& site, int64_t offset, int bits) {
    const mcore::Grant& grant = site.grant;
    if (grant.contested && grant.contested[offset / int64_t(Limit::LINE)]) return false;
    if (grant.ready) {
        const uint8_t* ready = grant.ready + (offset - grant.workspace) / int64_t(Limit::WORKSPACE_CHUNK);
        if (!__atomic_load_n(ready, __ATOMIC_ACQUIRE)) return false;
    }
    if (!grant.poison) return true;
    const auto word = (const uint32_t*)(grant.memory + (offset & -4));
    return word[0] != uint32_t(Limit::POISON_WORD) && word[bits == 3] != uint32_t(Limit::POISON_WORD);
}

template <class Word>
Word mcore::load(const Tensor& tensor, int64_t index) {
    const volatile Word* element = granted<Word>(tensor, index, false);
    return element ? *element : through_python<Word>(tensor, index);
}

template <class Word>
void mcore::store(const Tensor& tensor, int64_t index, Word bits) {
    if (volatile Word* element = granted<Word>(tensor, index, true)) *element = bits;
    else through_python<Word>(tensor, index, bits);
}

#define WORD(Word)                                        \
    template Word mcore::load(const Tensor&, int64_t);    \
    template void mcore::store(const Tensor&, int64_t, Word);
WORD(uint8_t) WORD(uint16_t) WORD(uint32_t) WORD(uint64_t)
