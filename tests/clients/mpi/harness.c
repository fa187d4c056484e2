// Failure reports, and the making and checking of buffers.
#include "harness.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum { BLANK = 0xEE, SECONDS_FOR_A_CASE = 60 };

int rank, ranks, next, previous;

static char current_case[128];
// Every rank begins the same cases in the same order.
static uint64_t cases_begun;

static char time_out_report[256];

static void time_out(int signal) {
    (void)signal;
    _exit(write(STDERR_FILENO, time_out_report, strlen(time_out_report)) < 0 ? 2 : 1);
}

void begin(const char *format, ...) {
    MPI_Barrier(WORLD);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current_case, sizeof current_case, format, arguments);
    va_end(arguments);
    cases_begun++;
    snprintf(time_out_report, sizeof time_out_report, "TIMED OUT on rank %d of %d, in '%s'\n", rank, ranks,
             current_case);
    signal(SIGALRM, time_out);
    alarm(SECONDS_FOR_A_CASE);
}

void fail(const char *format, ...) {
    char reason[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    fprintf(stderr, "FAILED on rank %d of %d, in '%s': %s\n", rank, ranks, current_case, reason);
    MPI_Abort(WORLD, 1);
    abort();
}

void fill(uint8_t *bytes, int size, int author, int number) {
    uint64_t counter = cases_begun << 52 ^ (uint64_t)author << 44 ^ (uint64_t)number << 24;
    for (int at = 0; at < size; at += 8) {
        uint64_t word = counter++ * 0x9E3779B97F4A7C15;
        word ^= word >> 28 ^ word >> 56;
        if (size - at >= 8) memcpy(bytes + at, &word, 8);
        else memcpy(bytes + at, &word, size - at);
    }
}

void expect_pattern(const uint8_t *bytes, int size, int author, int number) {
    uint8_t *right = malloc(size + 1);
    fill(right, size, author, number);
    if (memcmp(bytes, right, size) != 0) {
        int at = 0;
        while (at < size - 1 && bytes[at] == right[at]) at++;
        fail("byte %d of %d in pattern %d of rank %d is %#x, not %#x", at, size, number, author, bytes[at], right[at]);
    }
    free(right);
}

void blank(uint8_t *bytes, int size) { memset(bytes, BLANK, size); }

void expect_blank(const uint8_t *bytes, int size) {
    for (int at = 0; at < size; at++)
        if (bytes[at] != BLANK) fail("byte %d of %d that nothing should have written is %#x", at, size, bytes[at]);
}

uint8_t *outgoing(int size, int number) {
    uint8_t *bytes = malloc(size + 1);
    fill(bytes, size, rank, number);
    return bytes;
}

uint8_t *incoming(int size) {
    uint8_t *bytes = malloc(size + SPARE);
    blank(bytes, size + SPARE);
    return bytes;
}

void consume(uint8_t *bytes, int size, int author, int number) {
    expect_pattern(bytes, size, author, number);
    expect_blank(bytes + size, SPARE);
    free(bytes);
}

void expect_status(const MPI_Status *status, int source, int tag, int size) {
    int count;
    MPI_Get_count(status, MPI_BYTE, &count);
    if (status->MPI_SOURCE != source || status->MPI_TAG != tag || count != size)
        fail("source, tag and size are %d, %d and %d, not %d, %d and %d", status->MPI_SOURCE, status->MPI_TAG, count,
             source, tag, size);
}

Send start_send(int size, int number, int destination, int tag, MPI_Comm comm) {
    Send send = {.bytes = outgoing(size, number)};
    MPI_Isend(send.bytes, size, MPI_BYTE, destination, tag, comm, &send.request);
    return send;
}

void finish_sends(Send *sends, int count) {
    for (int i = 0; i < count; i++) {
        MPI_Wait(&sends[i].request, MPI_STATUS_IGNORE);
        free(sends[i].bytes);
    }
}

MPI_Datatype strided_type(Strided shape) {
    MPI_Datatype type;
    MPI_Type_vector(shape.blocks, shape.block, shape.stride, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

uint8_t *outgoing_strided(Strided shape, int number) {
    uint8_t *packed = outgoing(strided_size(shape), number), *bytes = incoming(strided_span(shape));
    for (int i = 0; i < shape.blocks; i++) memcpy(bytes + i * shape.stride, packed + i * shape.block, shape.block);
    free(packed);
    return bytes;
}

void expect_strided(const uint8_t *bytes, Strided shape, int author, int number) {
    uint8_t *packed = incoming(strided_size(shape));
    for (int i = 0; i < shape.blocks; i++) {
        memcpy(packed + i * shape.block, bytes + i * shape.stride, shape.block);
        expect_blank(bytes + i * shape.stride + shape.block, shape.stride - shape.block);
    }
    consume(packed, strided_size(shape), author, number);
}
