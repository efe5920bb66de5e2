// Running the threads of a block. They take turns on one stack, and a thread that has to wait keeps
// a copy of its frames. So a waiting thread takes a few hundred bytes, and its call stack is whole.
#include <string.h>

#include "simt/threads.h"

using namespace runtime;
using namespace runtime::simt;
using mcore::call, mcore::Operand, mcore::WatchedLoad;
using mcore::simt::Dim3, mcore::simt::Lanes, mcore::simt::WarpOperation, mcore::simt::Work;

extern "C" {
mcore::simt::Indices mcore_simt;
mcore::ThreadId mcore_thread;
}

char* runtime::simt::stack_base;
int runtime::simt::accesses_left, runtime::simt::thread_role;
bool runtime::simt::after_store;
mcore::ThreadRules runtime::simt::rules;
Order runtime::simt::order;

namespace {

// Threads that stride over a grid stay near each other in memory if their turns are short.
constexpr int ACCESSES_IN_A_TURN = 192;
constexpr int DEPTH = 16, MOST_WATCHED = 1 << 16;

enum State : uint8_t { FRESH, READY, YIELDED, AT_LOOP_END, AT_WARP_CALL, AT_BARRIER, DONE };

// A place in the code: the return addresses of the calls that lead there, innermost first.
struct Place {
    int depth;
    uint64_t calls[DEPTH];

    // Unoptimised code lies in the order of its source.
    int64_t minus(const Place& other) const {
        for (int a = depth - 1, b = other.depth - 1; a >= 0 && b >= 0; --a, --b) {
            if (calls[a] != other.calls[b]) return calls[a] - other.calls[b];
        }
        return 0;
    }
};

// The basic block that each of a thread's functions has last entered, outermost first.
struct Progress {
    int depth;
    struct { void** frame; uint64_t caller, block; } functions[DEPTH];
};

struct WarpCall { WarpOperation operation; Lanes lanes; uint64_t value; int64_t operand, width; };

// A thread spins if its frames keep coming back to one state, which Brent's algorithm finds.
struct Cycle { uint64_t mark; int turns, length, rounds; };

struct Thread {
    Dim3 index{0, 0, 0};
    int role, accesses_left;
    Cycle cycle;
    void* context[5];
    Vector<char> frames;
};

const Work* work;
int count, launch_bound, left_in_turn, idle_sleeps;
State states[THREADS];
Thread threads[THREADS];
Place places[THREADS];
Progress progress[THREADS];
WarpCall warp_calls[THREADS];
void* scheduler[5];
bool watching;
Vector<WatchedLoad> watched;

[[noreturn]] __attribute__((noinline)) void jump(void** context) { __builtin_longjmp(context, 1); }

[[noreturn]] __attribute__((noipa)) void start() {
    stack_base = (char*)__builtin_dwarf_cfa();
    work->body(work->closure);
    states[mcore_thread.thread] = DONE;
    jump(scheduler);
}

[[noreturn]] __attribute__((noipa)) void restore(Thread& thread, char* base, void*) {
    memcpy(base - thread.frames.size, thread.frames.items, thread.frames.size);
    stack_base = base;
    jump(thread.context);
}

[[noreturn]] __attribute__((noipa)) void resume(Thread& thread) {
    restore(thread, (char*)__builtin_dwarf_cfa(), __builtin_alloca(thread.frames.size + 64));
}

[[noreturn]] __attribute__((noipa)) void save(Thread& thread) {
    const auto top = (char*)__builtin_dwarf_cfa();
    thread.frames.size = 0;
    memcpy(thread.frames.add(stack_base - top), top, stack_base - top);
    jump(scheduler);
}

__attribute__((noipa)) void suspend(State state) {
    Thread& thread = threads[mcore_thread.thread];
    states[mcore_thread.thread] = state;
    thread.role = thread_role, thread.accesses_left = watching ? left_in_turn : accesses_left;
    if (!__builtin_setjmp(thread.context)) save(thread);
}

// Every turn begins at the same depth of the stack, since only `run_warp` calls this, in one place.
__attribute__((noipa)) void take_turn(int number) {
    Thread& thread = threads[number];
    mcore_thread.thread = number, mcore_simt.thread = thread.index, mcore_simt.lane = number % WARP;
    thread_role = thread.role, left_in_turn = thread.accesses_left, accesses_left = watching ? 0 : thread.accesses_left;
    after_store = false;
    if (__builtin_setjmp(scheduler)) return;
    states[number] == FRESH ? start() : resume(thread);
}

void locate(void** frame, uint64_t innermost) {
    Place& place = places[mcore_thread.thread];
    place.calls[0] = innermost, place.depth = 1;
    for (; (char*)frame[0] < stack_base && frame[0] > frame; frame = (void**)frame[0]) {
        if (place.depth == DEPTH) memmove(place.calls, place.calls + 1, 8 * --place.depth);
        place.calls[place.depth++] = uint64_t(frame[1]);
    }
}

void need_thread(const char* what) {
    if (!stack_base) mcore::fail("parameter", "%s is used outside a SIMT function", what);
}

uint64_t combined(const WarpCall& call, uint64_t left, uint64_t right) {
    const auto apply = [&](auto a, auto b) -> decltype(a) {
        if (call.operation == WarpOperation::SUM) return a + b;
        return b != b || (call.operation == WarpOperation::LARGEST ? a > b : a < b) ? a : b;
    };
    if (call.lanes == Lanes::UNSIGNED) return apply(left, right);
    if (call.lanes == Lanes::SIGNED) return apply(int64_t(left), int64_t(right));
    const double exact = apply(__builtin_bit_cast(double, left), __builtin_bit_cast(double, right));
    return __builtin_bit_cast(uint64_t, call.lanes == Lanes::HALF ? double(half(exact)) : double(float(exact)));
}

uint64_t reduced(const WarpCall* calls, uint32_t active) {
    const WarpCall& call = calls[__builtin_ctz(active)];
    uint64_t values[WARP];
    for (int lane = 0; lane < WARP; ++lane) values[lane] = calls[lane].value;
    for (int apart = WARP / 2; apart; apart /= 2) {
        for (int lane = 0; lane < apart; ++lane) {
            if (!(active >> (lane + apart) & 1)) continue;
            const uint64_t other = values[lane + apart];
            values[lane] = active >> lane & 1 ? combined(call, values[lane], other) : other;
            active |= 1u << lane;
        }
    }
    return values[0];
}

int64_t source_lane(const WarpCall& call, int lane) {
    const int64_t first = lane & -call.width, end = first + call.width;
    switch (call.operation) {
        case WarpOperation::INDEX: return first + (call.operand & (call.width - 1));
        case WarpOperation::UP: return lane - call.operand >= first ? lane - call.operand : lane;
        case WarpOperation::DOWN: return lane + call.operand < end ? lane + call.operand : lane;
        default: return (lane ^ call.operand % WARP) < end ? lane ^ call.operand % WARP : lane;
    }
}

// Carry out the warp function at which the `active` lanes wait. That orders their accesses.
void exchange(int first, uint32_t active) {
    WarpCall* calls = warp_calls + first;
    const WarpOperation operation = calls[__builtin_ctz(active)].operation;
    uint64_t values[WARP], votes = 0;
    int acquired = 0;
    for (int lane = 0; lane < WARP; ++lane) {
        const bool takes_part = active >> lane & 1;
        values[lane] = takes_part ? calls[lane].value : ~0ul;  // An idle lane gives junk.
        votes |= uint64_t(takes_part && values[lane]) << lane;
        acquired |= takes_part ? threads[first + lane].role & role(ACQUIRED) : 0;
    }
    const uint64_t common = operation == WarpOperation::BALLOT   ? votes
                            : operation == WarpOperation::ACTIVE ? active
                            : operation == WarpOperation::ALL    ? votes == active
                            : operation >= WarpOperation::SUM    ? reduced(calls, active)
                                                                 : 0;
    const bool shuffles = operation >= WarpOperation::INDEX && operation <= WarpOperation::XOR;
    ++order.now;
    for (; active; active &= active - 1) {
        const int lane = __builtin_ctz(active);
        calls[lane].value = shuffles ? values[source_lane(calls[lane], lane)] : common;
        order.met[first + lane] = order.now, threads[first + lane].role |= acquired;
        order.signalled[first + lane] = order.fenced[first + lane];
    }
}

struct Round {
    int yielded = 0, fewest_cycles = 1 << 30;
    bool advanced = false;  // Whether any thread has ended.
};

// Run a warp until each lane has ended, waits at a barrier or waits for one whose turn is over.
// Lanes that have diverged meet again, since those that are furthest behind always go on first.
void run_warp(int first, Round& round) {
    const int end = first + WARP < count ? first + WARP : count;
    for (bool first_pass = true;; first_pass = false) {
        int behind = -1, yielded = 0;
        uint32_t active = 0;
        for (int number = first; number < end; ++number) {
            if (states[number] <= READY || (states[number] == YIELDED && first_pass)) {
                take_turn(number);
                stack_base = nullptr;
                if (!in_child) report_racing_stores();
                round.advanced |= states[number] == DONE;
            }
            if (states[number] == YIELDED) {
                const int cycles = threads[number].cycle.rounds;
                if (++yielded, cycles < round.fewest_cycles) round.fewest_cycles = cycles;
            } else if (states[number] == AT_LOOP_END || states[number] == AT_WARP_CALL) {
                const int64_t lead = behind < 0 ? -1 : places[number].minus(places[behind]);
                if (lead < 0) behind = number, active = 0;
                if (lead <= 0 && states[number] == states[behind]) active |= 1u << (number - first);
            }
        }
        round.yielded += yielded;
        if (yielded || !active) return;
        if (states[behind] == AT_WARP_CALL) exchange(first, active);
        for (; active; active &= active - 1) states[first + __builtin_ctz(active)] = READY;
    }
}

// If all threads that can run spin, note what they load for two more cycles, and sleep on that.
void look_for_a_wait(const Round& round) {
    if (round.advanced || !round.fewest_cycles) {
        watching = false, idle_sleeps = 0;
    } else if (!watching) {
        watching = true, watched.size = 0;
        for (int number = 0; number < count; ++number) {
            threads[number].cycle.rounds = threads[number].cycle.rounds > 0;
        }
    } else if (round.fewest_cycles > 2) {
        int spinner = 0;
        while (states[spinner] != YIELDED) ++spinner;
        mcore_thread.thread = spinner, watching = false;
        const bool changed = call<bool>("threads_wait", Operand(uint64_t(places[spinner].calls)),
                                        Operand(places[spinner].depth), Operand(uint64_t(watched.items)),
                                        Operand(watched.size), Operand(idle_sleeps));
        idle_sleeps = changed ? 0 : idle_sleeps + 1;
    }
}

// Let the threads go on that wait at a barrier, even if some miss it. False if none wait.
bool pass_barrier(bool& reported) {
    int waiting = 0, acquired = 0, absent[2] = {}, absences[2] = {};
    while (waiting < count && states[waiting] != AT_BARRIER) ++waiting;
    if (waiting == count) return false;
    for (int number = count - 1; number >= 0; --number) {
        const bool waits = states[number] == AT_BARRIER;
        if (!waits || places[number].minus(places[waiting])) absent[waits] = number, ++absences[waits];
        if (waits) acquired |= threads[number].role & role(ACQUIRED);
    }
    if (!reported && absences[0] + absences[1]) {
        const bool waits = !absences[0];
        const Place &place = places[waiting], &other = places[absent[waits]];
        mcore_thread.thread = waiting, reported = !waits;
        call("barrier_missed", Operand(uint64_t(place.calls)), Operand(place.depth), Operand(absent[waits]),
             Operand(absences[waits]), Operand(uint64_t(other.calls)), Operand(waits * other.depth));
    }
    order.latest_barrier = ++order.now;
    for (int number = 0; number < count; ++number) {
        if (states[number] == AT_BARRIER) states[number] = READY, threads[number].role |= acquired;
    }
    return true;
}

void run_block() {
    const Dim3 size = work->threads;
    Dim3 index{0, 0, 0};
    for (int number = 0; number < count; ++number) {
        Thread& thread = threads[number];
        thread.index = index, thread.role = role(THREAD), thread.accesses_left = ACCESSES_IN_A_TURN;
        thread.cycle = {}, states[number] = FRESH;
        if (++index.x == size.x && (index.x = 0, ++index.y == size.y)) index.y = 0, ++index.z;
    }
    *order.block_starts.add() = order.latest_barrier = order.block_start = ++order.now;
    watching = false, idle_sleeps = 0;
    for (bool reported = false;;) {
        Round round;
        for (int first = 0; first < count; first += WARP) run_warp(first, round);
        if (round.yielded) look_for_a_wait(round);
        else if (!pass_barrier(reported)) return;
    }
}

void follow_cycle(Cycle& cycle, const void* frame) {
    uint64_t hash = 0;
    for (auto word = (const uint64_t*)frame; (const char*)word < stack_base; ++word) {
        hash = (hash << 7 | hash >> 57) + *word * HASH_FACTOR;
    }
    if (++cycle.turns, hash == cycle.mark) {
        cycle.length = cycle.turns, cycle.turns = 0, ++cycle.rounds;
    } else if (cycle.turns >= cycle.length) {
        cycle = {hash, 0, 2 * cycle.length + 1, 0};
    }
}

}  // namespace

void runtime::simt::end_turn(uint64_t address, size_t bytes, bool may_switch, const void* frame) {
    if (!(watching && --left_in_turn >= 0) && may_switch) {
        follow_cycle(threads[mcore_thread.thread].cycle, frame);
        locate((void**)frame, 0);
        accesses_left = left_in_turn = ACCESSES_IN_A_TURN;
        suspend(YIELDED);
    }
    if (watching && bytes && watched.size < MOST_WATCHED) {
        WatchedLoad& load = *watched.add() = {int64_t(address), int64_t(bytes), 0};
        memcpy(&load.value, (void*)address, bytes);
    }
}

// The hook of -fsanitize-coverage=trace-pc, with which sources that use warp functions are built.
// A lane that jumps back first waits for the lanes that are still in this turn of the loop.
extern "C" void __sanitizer_cov_trace_pc() {
    if (!stack_base || writing) return;
    const auto here = (void**)__builtin_frame_address(0), frame = (void**)here[0];
    auto& [depth, functions] = progress[mcore_thread.thread];
    if (frame[0] && (char*)((void**)frame[0])[0] >= stack_base) depth = 0;  // The thread starts.
    while (depth && (functions[depth - 1].frame < frame ||
                     (functions[depth - 1].frame == frame && functions[depth - 1].caller != uint64_t(frame[1])))) {
        if (--depth) functions[depth - 1].block = functions[depth].caller;
    }
    if (!depth || functions[depth - 1].frame != frame) {
        if (depth < DEPTH) functions[depth++] = {frame, uint64_t(frame[1]), uint64_t(here[1])};
        return;
    }
    const uint64_t previous = functions[depth - 1].block;
    functions[depth - 1].block = uint64_t(here[1]);
    if (uint64_t(here[1]) > previous) return;
    if (--accesses_left < 0) end_turn(0, 0, true, here);
    locate(frame, previous + 1);
    suspend(AT_LOOP_END);
}

namespace mcore::simt {

void run(const Work& wanted) {
    if (stack_base) fail("parameter", "a SIMT function starts another");
    const auto answer = (const ThreadRules*)call<uint64_t>("begin_threads", Operand(wanted.threads.count()),
                                                           Operand(wanted.dynamic_ub_bytes));
    if (!answer) return;
    rules = *answer, work = &wanted, count = wanted.threads.count(), launch_bound = 0;
    order.now = order.latest_fence = order.block_starts.size = 0;
    order.first_block = wanted.first, order.block_stride = wanted.stride;
    memset(order.met, 0, count * sizeof *order.met), memset(order.fenced, 0, count * sizeof *order.fenced);
    memset(order.signalled, 0, count * sizeof *order.signalled);
    const Dim3 grid = mcore_simt.blocks = wanted.blocks;
    mcore_simt.threads = wanted.threads;
    begin_accesses();
    for (int64_t block = wanted.first; block < int64_t(grid.count()); block += wanted.stride) {
        mcore_thread.block = block;
        mcore_simt.block = Dim3(block % grid.x, block / grid.x % grid.y, block / grid.x / grid.y);
        run_block();
        if (in_child) end_child(true);
        end_block(wanted.direct);
    }
    end_accesses();
    call("end_threads", Operand(order.block_starts.size),
         Operand(launch_bound ? launch_bound : int(ThreadLimit::DEFAULT_BOUND)));
}

void bound(int64_t threads) {
    if (threads > launch_bound) launch_bound = threads;
}

void barrier() {
    need_thread("a barrier of threads");
    const auto frame = (void**)__builtin_frame_address(0);
    locate((void**)frame[0], uint64_t(frame[1]));
    suspend(AT_BARRIER);
}

void fence(bool device) {
    need_thread("a fence of a thread");
    order.fenced[mcore_thread.thread] = ++order.now, thread_role |= role(FENCED);
    if (device) order.latest_fence = order.now;
}

uint64_t warp(WarpOperation operation, uint64_t value, int64_t operand, int64_t width, Lanes lanes) {
    need_thread("a warp function");
    if (width < 1 || width > WARP || width & (width - 1)) {
        fail("parameter", "the width of a shuffle is a power of two up to %d, not %ld", WARP, width);
    }
    const auto frame = (void**)__builtin_frame_address(0);
    warp_calls[mcore_thread.thread] = {operation, lanes, value, operand, width};
    locate((void**)frame[0], uint64_t(frame[1]));
    suspend(AT_WARP_CALL);
    return warp_calls[mcore_thread.thread].value;
}

}  // namespace mcore::simt
