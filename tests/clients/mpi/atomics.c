// Accumulates and the other atomic calls, alone and under contention.
#include "window.h"

enum { MOST = 40000, TURNS = 20 };

#define TYPES(X) X(int8_t, MPI_INT8_T) X(uint16_t, MPI_UINT16_T) X(int32_t, MPI_INT32_T) X(int64_t, MPI_INT64_T) \
    X(uint64_t, MPI_UINT64_T) X(float, MPI_FLOAT) X(double, MPI_DOUBLE)

// Small numbers, zero among them, so that nothing overflows or is rounded.
static void write_numbers(void *numbers, int count, MPI_Datatype type, int seed) {
#define WRITE(c_type, mpi_type) \
    if (type == mpi_type) for (int i = 0; i < count; i++) ((c_type *)numbers)[i] = (i * 3 + seed) % 11;
    TYPES(WRITE)
}

// One accumulate and one get_accumulate for each operation, compared with the same reduction done locally.
static void each_operation(const Window *window, MPI_Datatype type, const char *name, int count) {
    begin("each operation on %d of %s: %s window", count, name, FLAVOURS[window->flavour]);
    const MPI_Op operations[] = {MPI_REPLACE, MPI_SUM, MPI_PROD, MPI_MIN,  MPI_MAX, MPI_BAND,
                                 MPI_BOR,     MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR};
    int operation_count = type == MPI_FLOAT || type == MPI_DOUBLE ? 5 : LENGTH(operations), size;
    MPI_Type_size(type, &size);
    size *= count;
    uint8_t *operand = malloc(size), *right = malloc(size), *fetched = malloc(operation_count * size);
    write_numbers(operand, count, type, 5);
    for (int i = 0; i < 2 * operation_count; i++) write_numbers(window->bytes + i * size, count, type, rank + i / 2);

    open_epoch(window, FENCE);
    for (int i = 0; i < operation_count; i++) {
        MPI_Aint place = window->starts[next] + 2 * i * size;
        MPI_Accumulate(operand, count, type, next, place, count, type, operations[i], window->handle);
        MPI_Get_accumulate(operand, count, type, fetched + i * size, count, type, next, place + size, count, type,
                           operations[i], window->handle);
    }
    close_epoch(window, FENCE);

    for (int i = 0; i < operation_count; i++) {
        write_numbers(right, count, type, next + i);
        if (memcmp(fetched + i * size, right, size) != 0) fail("operation %d fetched the wrong values", i);
        write_numbers(right, count, type, rank + i);
        if (operations[i] == MPI_REPLACE) memcpy(right, operand, size);
        else MPI_Reduce_local(operand, right, count, type, operations[i]);
        if (memcmp(window->bytes + 2 * i * size, right, size) != 0) fail("accumulate %d went wrong", i);
        if (memcmp(window->bytes + (2 * i + 1) * size, right, size) != 0) fail("get_accumulate %d went wrong", i);
    }
    free(operand);
    free(right);
    free(fetched);
}

// Every rank adds to the same `count` elements of rank 0, which lie `stride` apart.
static void shared_sums(const Window *window, int count, int stride) {
    begin("all add to %d elements, %d apart: %s window", count, stride, FLAVOURS[window->flavour]);
    int64_t *terms = calloc(count, sizeof *terms), *sums = (int64_t *)window->bytes;
    for (int i = 0; i < count; i++) terms[i] = (int64_t)(rank + 1) * (i + 1);
    memset(sums, 0, count * stride * sizeof *sums);
    MPI_Datatype target;
    MPI_Type_vector(count, 1, stride, MPI_INT64_T, &target);
    MPI_Type_commit(&target);

    open_epoch(window, LOCK_ALL);
    MPI_Accumulate(terms, count, MPI_INT64_T, 0, window->starts[0], 1, target, MPI_SUM, window->handle);
    close_epoch(window, LOCK_ALL);
    for (int i = 0; rank == 0 && i < count * stride; i++)
        CHECK(sums[i] == (i % stride ? 0 : (int64_t)ranks * (ranks + 1) / 2 * (i / stride + 1)));
    MPI_Type_free(&target);
    free(terms);
}

static void accumulates_keep_their_order(const Window *window) {
    begin("the order of accumulates: %s window", FLAVOURS[window->flavour]);
    int64_t values[TURNS], seen[TURNS];
    MPI_Aint place = window->starts[next];
    open_epoch(window, LOCK);
    for (int i = 0; i < TURNS; i++) {
        values[i] = 1000 * rank + i;
        MPI_Accumulate(&values[i], 1, MPI_INT64_T, next, place, 1, MPI_INT64_T, MPI_REPLACE, window->handle);
        MPI_Fetch_and_op(NULL, &seen[i], MPI_INT64_T, next, place, MPI_NO_OP, window->handle);
    }
    close_epoch(window, LOCK);
    CHECK(memcmp(seen, values, sizeof seen) == 0);
}

// Three ways to add one to the counter on rank 0. Each returns what the counter was.

static int64_t by_fetch_and_op(const Window *window) {
    int64_t one = 1, was;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->handle);
    MPI_Fetch_and_op(&one, &was, MPI_INT64_T, 0, window->starts[0], MPI_SUM, window->handle);
    MPI_Win_unlock(0, window->handle);
    return was;
}

static int64_t by_compare_and_swap(const Window *window) {
    int64_t guess, was = 0;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window->handle);
    do {
        guess = was;
        int64_t more = guess + 1;
        MPI_Compare_and_swap(&more, &guess, &was, MPI_INT64_T, 0, window->starts[0], window->handle);
        MPI_Win_flush(0, window->handle);
    } while (was != guess);
    MPI_Win_unlock(0, window->handle);
    return was;
}

static int64_t by_exclusive_lock(const Window *window) {
    int64_t was;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window->handle);
    MPI_Get(&was, 1, MPI_INT64_T, 0, window->starts[0], 1, MPI_INT64_T, window->handle);
    MPI_Win_flush(0, window->handle);
    int64_t more = was + 1;
    MPI_Put(&more, 1, MPI_INT64_T, 0, window->starts[0], 1, MPI_INT64_T, window->handle);
    MPI_Win_unlock(0, window->handle);
    return was;
}

static void each_ticket_is_taken_once(const Window *window, const char *name, int64_t (*take)(const Window *)) {
    int64_t *counter = (int64_t *)window->bytes;
    *counter = 0;
    begin("one counter, by %s: %s window", name, FLAVOURS[window->flavour]);
    int turns = 1 + 60 / ranks, total = ranks * turns, *takers = calloc(total, sizeof *takers);
    for (int turn = 0; turn < turns; turn++) {
        int64_t ticket = take(window);
        CHECK(ticket >= 0 && ticket < total);
        takers[ticket]++;
    }
    MPI_Allreduce(MPI_IN_PLACE, takers, total, MPI_INT, MPI_SUM, WORLD);
    for (int ticket = 0; ticket < total; ticket++) CHECK(takers[ticket] == 1);
    CHECK(rank != 0 || *counter == total);
    free(takers);
}

static void arrays(Flavour flavour) {
    Window window = open_window(flavour, MOST * sizeof(int64_t), MPI_INFO_NULL);
#define EACH_OPERATION(c_type, mpi_type) \
    each_operation(&window, mpi_type, #c_type, 1); \
    each_operation(&window, mpi_type, #c_type, 700);
    if (flavour == CREATED) {
        TYPES(EACH_OPERATION)
    } else {
        EACH_OPERATION(int64_t, MPI_INT64_T)
    }
    shared_sums(&window, 3, 1);
    shared_sums(&window, MOST, 1);
    shared_sums(&window, 50, 3);
    close_window(&window);
}

static void single_words(Flavour flavour) {
    // Without this hint Open MPI takes a lock around each atomic, or does it by a get and a put.
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "acc_single_intrinsic", "true");
    Window window = open_window(flavour, sizeof(int64_t), hints);
    MPI_Info_free(&hints);
    accumulates_keep_their_order(&window);
    each_ticket_is_taken_once(&window, "fetch_and_op", by_fetch_and_op);
    each_ticket_is_taken_once(&window, "compare_and_swap", by_compare_and_swap);
    each_ticket_is_taken_once(&window, "an exclusive lock", by_exclusive_lock);
    close_window(&window);
}

void test_atomics(void) {
    for (Flavour flavour = 0; flavour < FLAVOUR_COUNT; flavour++) {
        arrays(flavour);
        single_words(flavour);
    }
}
