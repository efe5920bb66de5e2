// Whether a thread's load outside its buffer does any harm.
//
// A thread's values have no shadow. So the process is forked a few times at the first such load of
// a site. Each child gives those loads another value, and runs the rest of the block in private
// memory. The load matters if the children store different things.
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "simt/threads.h"

using namespace runtime;
using namespace runtime::simt;
using mcore::call, mcore::Granule, mcore::Operand;

bool runtime::simt::in_child;

namespace {

// As integers and as floats, these are large, negative and zero. The last child repeats the first. If
// those two differ, the block depends on what other cores do meanwhile, and the children show nothing.
constexpr uint8_t FILLS[] = {0x7B, 0xFA, 0, 0x7B};
constexpr int CHILDREN = sizeof FILLS;

// A child stops early at these limits, and wherever it would call Python.
constexpr int MOST_ACCESSES = 1 << 22, MOST_PAGES = 1 << 13, MOST_SECONDS = 2;

struct Outcome {
    uint64_t digest;  // Of the stores and atomics on GM, and of the addresses outside all memory.
    bool reached_the_end;
    uint8_t ub[int(mcore::VectorLimit::UB_BYTES)];
};

struct Bytes { uint64_t start; size_t size; };

int64_t ub_bytes;
const uint64_t PAGE = getpagesize();

// The rest is a child's own.
Outcome* outcome;
const Site* suspect;
uint8_t fill;
int access_count, page_count;
uint64_t private_pages[2 * MOST_PAGES];
Vector<Bytes> stores;
struct Filled { uint8_t *at, old; };
Vector<Filled> filled;

void add_to_digest(uint64_t address, uint64_t value) {
    const uint64_t mixed = (address * HASH_FACTOR ^ value) * HASH_FACTOR;
    outcome->digest += (mixed ^ mixed >> 29) * HASH_FACTOR;
}

void make_page_private(uint64_t address, const Granule& granule) {
    const uint64_t page = address & -PAGE;
    size_t slot = page * HASH_FACTOR >> 32;
    while (private_pages[slot %= 2 * MOST_PAGES] && private_pages[slot] != page) ++slot;
    if (private_pages[slot]) return;
    if (++page_count > MOST_PAGES) end_child(false);
    private_pages[slot] = page;
    void* const own = mmap(nullptr, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page + PAGE > granule.start && page < granule.start + granule.bytes) memcpy(own, (void*)page, PAGE);
    if (mremap(own, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, page) == MAP_FAILED) _exit(1);
}

// Returns true in the child, and false in the parent once the child has ended.
bool fork_child(const Site& site, uint8_t its_fill, Outcome& its_outcome) {
    const pid_t child = fork();
    if (child < 0) mcore::fail("crash", "a process cannot be forked: %m");
    if (child) {
        while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {}
        return false;
    }
    for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGVTALRM, int(job.interrupt)}) {
        signal(number, [](int) { end_child(false); });
    }
    const itimerval limit{{}, {MOST_SECONDS}};
    setitimer(ITIMER_VIRTUAL, &limit, nullptr);
    in_child = true, suspect = &site, fill = its_fill, outcome = &its_outcome;
    mcore::deferred = [] { end_child(false); };
    unshare_ub();
    return true;
}

}  // namespace

bool runtime::simt::judge_overread(const Site& site) {
    ub_bytes = call<int64_t>("ub_bytes");
    const auto outcomes = (Outcome*)mmap(nullptr, CHILDREN * sizeof(Outcome), PROT_READ | PROT_WRITE,
                                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (outcomes == MAP_FAILED) mcore::fail("crash", "memory cannot be mapped: %m");
    for (int child = 0; child < CHILDREN; ++child) {
        if (fork_child(site, FILLS[child], outcomes[child])) return true;
    }

    Outcome &first = outcomes[0], &last = outcomes[CHILDREN - 1];
    bool changes_gm = false, all_reached_the_end = true;
    for (const Outcome* each = &first; each <= &last; ++each) {
        changes_gm |= each->digest != first.digest && first.digest == last.digest;
        all_reached_the_end &= each->reached_the_end;
    }
    uint8_t* const changes_ub = last.ub;
    for (int64_t at = 0; at < ub_bytes; ++at) {
        bool differs = false;
        for (const Outcome* each = &first; each < &last; ++each) differs |= each->ub[at] != first.ub[at];
        changes_ub[at] = differs && all_reached_the_end && last.ub[at] == first.ub[at];
    }
    call("overread_judged", Operand(site.number), changes_gm, Operand(uint64_t(changes_ub)));
    munmap(outcomes, CHILDREN * sizeof(Outcome));
    return false;
}

void runtime::simt::undo_fills() {
    for (const auto [at, old] : filled) *at = old;
    filled.size = 0;
}

void runtime::simt::access_in_child(uint64_t calls, Target target, size_t bytes, int kind, uint64_t operand) {
    const auto [at, granule, window] = target;
    const Bytes memory = granule ? Bytes{granule->start, granule->bytes} : Bytes{job.ub, size_t(ub_bytes)};
    const auto is_inside = [&](uint64_t byte) { return byte - memory.start < memory.size; };
    const bool inside = is_inside(at) && is_inside(at + bytes - 1), writes = kind & WRITES;
    if (!inside) add_to_digest(at, 0);
    if (++access_count > MOST_ACCESSES || (!inside && (writes || !granule))) end_child(false);
    if (granule && (writes || !inside)) make_page_private(at, *granule);
    if (granule && kind & role(ATOMIC)) add_to_digest(at, operand);
    else if (granule && writes) *stores.add() = {at, bytes};

    const mcore::ThreadGrant& grant = suspect->grant;
    const bool at_its_site = calls == suspect->calls && window == suspect->window && bool(granule) == suspect->source.in_gm;
    for (uint64_t byte = at; !writes && byte < at + bytes; ++byte) {
        const int64_t offset = byte - suspect->bias;
        const bool is_suspect = at_its_site && (granule ? !is_inside(byte) : grant.overread_start <= offset && offset < grant.overread_end);
        if (!is_suspect && is_inside(byte)) continue;
        *filled.add() = {(uint8_t*)byte, *(uint8_t*)byte};
        *(uint8_t*)byte = is_suspect ? fill : FILLS[0];
    }
}

void runtime::simt::end_child(bool at_end_of_block) {
    undo_fills();
    for (const auto [start, size] : stores) {
        uint64_t value = 0;
        memcpy(&value, (void*)start, size), add_to_digest(start, value);
    }
    if ((outcome->reached_the_end = at_end_of_block) && ub_mapped) memcpy(outcome->ub, (void*)job.ub, ub_bytes);
    _exit(0);
}
