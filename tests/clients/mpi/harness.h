// What the groups share: the ring of ranks, checks, and buffers whose every byte can be checked.
// An MPI call that fails ends the job by itself, so results of calls are not checked.
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define CHECK(condition) ((condition) ? (void)0 : fail("%s:%d: %s", __FILE__, __LINE__, #condition))

enum { KIB = 1024, MIB = 1024 * KIB };

// Both sides of each size at which the engine changes its way of sending.
static const int SIZES[] = {
    0, 1, 31, 32, 33, 1000, 4 * KIB - 1, 4 * KIB, 4 * KIB + 1, 70001,
    256 * KIB - 1, 256 * KIB, 256 * KIB + 1, 3 * MIB + 5,
};
enum { SIZE_COUNT = LENGTH(SIZES) };

// Most cases have each rank send to `next` and receive from `previous`.
extern int rank, ranks, next, previous;

// Waits for every rank, and starts a case. Its name is printed if it fails or takes too long.
__attribute__((format(printf, 1, 2))) void begin(const char *format, ...);
__attribute__((format(printf, 1, 2))) _Noreturn void fail(const char *format, ...);

// A pattern's bytes depend on their place, the case, its author and its number.
void fill(uint8_t *bytes, int size, int author, int number);
void expect_pattern(const uint8_t *bytes, int size, int author, int number);
void blank(uint8_t *bytes, int size);
void expect_blank(const uint8_t *bytes, int size);

// A new buffer with this rank's pattern.
uint8_t *outgoing(int size, int number);
// A new blank buffer, with SPARE blank bytes after it.
uint8_t *incoming(int size);
enum { SPARE = 64 };
// Checks a buffer from `incoming`, and its spare bytes, and frees it.
void consume(uint8_t *bytes, int size, int author, int number);

void expect_status(const MPI_Status *status, int source, int tag, int size);

// A send of this rank's pattern, which owns its buffer.
typedef struct {
    uint8_t *bytes;
    MPI_Request request;
} Send;

Send start_send(int size, int number, int destination, int tag, MPI_Comm comm);
void finish_sends(Send *sends, int count);

// `blocks` runs of `block` bytes, which start `stride` bytes apart.
typedef struct {
    int blocks, block, stride;
} Strided;

static inline int strided_size(Strided shape) { return shape.blocks * shape.block; }
static inline int strided_span(Strided shape) { return shape.blocks * shape.stride; }
MPI_Datatype strided_type(Strided shape);
// A new buffer with this rank's pattern in the runs, and blank gaps.
uint8_t *outgoing_strided(Strided shape, int number);
void expect_strided(const uint8_t *bytes, Strided shape, int author, int number);
