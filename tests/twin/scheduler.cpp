// Runs a grid on one x86-64 thread, with a fiber for each lane.
//
// A wave runs until it reaches a barrier before the next one starts, and the order alternates from block to block,
// so that a missing barrier shows. Lanes meet at each cross-lane instruction, which needs the whole wave.
#include <stdint.h>
#include <string.h>

#include "kernel.h"

// For each lane, the index in the row-major matrix of each byte of an operand and of each sum.
struct LaneMap {
    const char *builtin;
    int wave_size, k, operand_bytes, sums;
    const int *operand, *sum;
};

Index threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr int MAX_THREADS = 1024, STACK_BYTES = 64 << 10;
enum State { READY, AT_BARRIER, AT_PERMUTE, AT_READ, AT_MATRIX, DONE };

struct Lane {
    void *stack;
    State state;
    int source, value, result;
    const char *builtin;
    const uint8_t *a, *b;
    int *c;
    bool a_signed, b_signed;
};

alignas(16) char stacks[MAX_THREADS][STACK_BYTES];
Lane lanes[MAX_THREADS], *running;
void *scheduler_stack, **arguments;
const TwinEntry *entry;
const LaneMap *maps;
int wave_size, permute_width;

__attribute__((naked, noinline)) void switch_stack(void **save, void *next) {
    asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15; mov %rsp, (%rdi); mov %rsi, %rsp;"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}

void pause(State state) {
    running->state = state;
    switch_stack(&running->stack, scheduler_stack);
}

void lane_main() {
    entry->call(arguments);
    pause(DONE);
}

int extend(uint8_t byte, bool is_signed) { return is_signed ? (int8_t)byte : byte; }

const char *multiply(Lane *wave) {
    const LaneMap *map = maps;
    while (map->builtin && strcmp(map->builtin, wave->builtin)) map++;
    if (!map->builtin || map->wave_size != wave_size) return "a matrix instruction for another wave size";
    int16_t a[16 * 32], b[16 * 32];
    bool seen[16 * 32] = {};
    for (int l = 0; l < wave_size; l++) {
        for (int byte = 0; byte < map->operand_bytes; byte++) {
            const int at = map->operand[l * map->operand_bytes + byte];
            const int left = extend(wave[l].a[byte], wave->a_signed), right = extend(wave[l].b[byte], wave->b_signed);
            if (seen[at] && (a[at] != left || b[at] != right)) return "lanes that replicate an operand disagree";
            a[at] = left, b[at] = right, seen[at] = true;
        }
    }
    for (int l = 0; l < wave_size; l++) {
        for (int i = 0; i < map->sums; i++) {
            const int at = map->sum[l * map->sums + i];
            int sum = wave[l].c[i];
            for (int k = 0; k < map->k; k++) sum += a[at / 16 * map->k + k] * b[at % 16 * map->k + k];
            wave[l].c[i] = sum;
        }
    }
    return nullptr;
}

// Until every lane is at a barrier or done.
const char *run_wave(int first, int count) {
    Lane *wave = lanes + first;
    for (;;) {
        int meeting = 0, alike = 0;
        for (int l = 0; l < count; l++) {
            if (wave[l].state == READY) {
                const unsigned thread = first + l;
                threadIdx = {thread % blockDim.x, thread / blockDim.x % blockDim.y, thread / blockDim.x / blockDim.y};
                running = wave + l;
                switch_stack(&scheduler_stack, running->stack);
            }
            meeting += wave[l].state != AT_BARRIER && wave[l].state != DONE;
            alike += wave[l].state == wave->state;
        }
        if (!meeting) return nullptr;
        if (alike != wave_size) return "a cross-lane instruction was reached by only part of a wave";
        if (wave->state == AT_MATRIX) {
            if (const char *fault = multiply(wave)) return fault;
        }
        for (int l = 0; l < count; l++) {
            const int width = wave[l].state == AT_PERMUTE ? permute_width : wave_size;
            wave[l].result = wave[l / width * width + (wave[l].source & (width - 1))].value;
            wave[l].state = READY;
        }
    }
}

const char *run_block(int threads, bool backwards) {
    memset(entry->lds, 0xff, entry->lds_end - entry->lds);
    for (int i = 0; i < threads; i++) {
        // Six registers to pop and then the return address, aligned as after a call. Staggered against aliasing.
        void **top = (void **)(stacks[i] + STACK_BYTES - i % 64 * 64);
        top[-2] = (void *)lane_main;
        lanes[i] = {top - 8, READY};
    }
    const int waves = (threads + wave_size - 1) / wave_size;
    for (int waiting = threads; waiting;) {
        for (int i = 0; i < waves; i++) {
            const int first = (backwards ? waves - 1 - i : i) * wave_size, left = threads - first;
            if (const char *fault = run_wave(first, left < wave_size ? left : wave_size)) return fault;
        }
        waiting = 0;
        for (int i = 0; i < threads; i++) {
            if (lanes[i].state == AT_BARRIER) lanes[i].state = READY, waiting++;
        }
    }
    return nullptr;
}

}  // namespace

extern "C" {

void __syncthreads() { pause(AT_BARRIER); }

int twin_permute(int address, int value) {
    running->source = address / 4, running->value = value;
    pause(AT_PERMUTE);
    return running->result;
}

int twin_read_lane(int value, int lane) {
    running->source = lane, running->value = value;
    pause(AT_READ);
    return running->result;
}

unsigned twin_select_bytes(unsigned high, unsigned low, unsigned selectors) {
    // Selectors from 8 on give signs and constants, which are not modelled.
    if (selectors & 0xf8f8f8f8) __builtin_trap();
    const uint64_t bytes = (uint64_t)high << 32 | low;
    unsigned out = 0;
    for (int shift = 0; shift < 32; shift += 8) out |= (unsigned)(bytes >> 8 * (selectors >> shift & 7) & 255) << shift;
    return out;
}

int twin_dot4(bool a_signed, int a, bool b_signed, int b, int c) {
    for (int shift = 0; shift < 32; shift += 8) c += extend(a >> shift, a_signed) * extend(b >> shift, b_signed);
    return c;
}

void twin_matrix(const char *builtin, const void *a, const void *b, void *c, bool a_signed, bool b_signed) {
    running->builtin = builtin;
    running->a = (const uint8_t *)a, running->b = (const uint8_t *)b, running->c = (int *)c;
    running->a_signed = a_signed, running->b_signed = b_signed;
    pause(AT_MATRIX);
}

// Gives what went wrong, or null. `lane_maps` ends with an entry that has no builtin.
const char *twin_launch(const TwinEntry *kernel, void **values, const Index *grid, const Index *block,
                        int lanes_in_wave, int lanes_in_permute, const LaneMap *lane_maps) {
    entry = kernel, arguments = values, gridDim = *grid, blockDim = *block;
    wave_size = lanes_in_wave, permute_width = lanes_in_permute, maps = lane_maps;
    const int threads = block->x * block->y * block->z;
    if (threads > MAX_THREADS) return "too many threads in a block";
    for (unsigned i = grid->x * grid->y * grid->z; i--;) {
        blockIdx = {i % grid->x, i / grid->x % grid->y, i / grid->x / grid->y};
        if (const char *fault = run_block(threads, i % 2)) return fault;
    }
    return nullptr;
}
}
