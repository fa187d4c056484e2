// Puts and gets, on each flavour of window and under each way to synchronise.
#include "window.h"

// Each size has its own slot in the window, with a gap after it that must stay blank.
enum { GAP = 13 };

static int slot(int i) { return i == 0 ? 0 : slot(i - 1) + SIZES[i - 1] + GAP; }

static void each_size(const Window *window, Epoch epoch) {
    begin("put and get: %s window, %s", FLAVOURS[window->flavour], EPOCHS[epoch]);
    uint8_t *bytes[SIZE_COUNT];
    MPI_Aint start = window->starts[next];
    blank(window->bytes, slot(SIZE_COUNT));

    open_epoch(window, epoch);
    for (int i = 0; i < SIZE_COUNT; i++) {
        bytes[i] = outgoing(SIZES[i], i);
        MPI_Put(bytes[i], SIZES[i], MPI_BYTE, next, start + slot(i), SIZES[i], MPI_BYTE, window->handle);
    }
    close_epoch(window, epoch);
    for (int i = 0; i < SIZE_COUNT; i++) {
        free(bytes[i]);
        expect_pattern(window->bytes + slot(i), SIZES[i], previous, i);
        expect_blank(window->bytes + slot(i) + SIZES[i], GAP);
    }

    open_epoch(window, epoch);
    for (int i = 0; i < SIZE_COUNT; i++) {
        bytes[i] = incoming(SIZES[i]);
        MPI_Get(bytes[i], SIZES[i], MPI_BYTE, next, start + slot(i), SIZES[i], MPI_BYTE, window->handle);
    }
    close_epoch(window, epoch);
    for (int i = 0; i < SIZE_COUNT; i++) consume(bytes[i], SIZES[i], rank, i);
}

static void strided(const Window *window, Strided here, Strided there) {
    begin("put and get: %s window, %d runs into %d", FLAVOURS[window->flavour], here.blocks, there.blocks);
    MPI_Datatype origin = strided_type(here), target = strided_type(there);
    uint8_t *bytes = outgoing_strided(here, 0);
    blank(window->bytes, strided_span(there));

    open_epoch(window, FENCE);
    MPI_Put(bytes, 1, origin, next, window->starts[next], 1, target, window->handle);
    close_epoch(window, FENCE);
    expect_strided(window->bytes, there, previous, 0);

    blank(bytes, strided_span(here));
    open_epoch(window, FENCE);
    MPI_Get(bytes, 1, origin, next, window->starts[next], 1, target, window->handle);
    close_epoch(window, FENCE);
    expect_strided(bytes, here, rank, 0);
    MPI_Type_free(&origin);
    MPI_Type_free(&target);
    free(bytes);
}

// A put's request gives its buffer back, and a flush means that the target has the bytes.
static void requests_and_flushes(const Window *window) {
    begin("requests and flushes: %s window", FLAVOURS[window->flavour]);
    open_epoch(window, LOCK_ALL);
    for (int i = 0; i < SIZE_COUNT; i++) {
        int size = SIZES[i];
        MPI_Aint place = window->starts[next] + slot(i);
        MPI_Request request;
        uint8_t *bytes = incoming(size);
        fill(bytes, size, rank, i);
        MPI_Rput(bytes, size, MPI_BYTE, next, place, size, MPI_BYTE, window->handle, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        blank(bytes, size);
        MPI_Win_flush(next, window->handle);

        MPI_Sendrecv(NULL, 0, MPI_BYTE, next, 0, NULL, 0, MPI_BYTE, previous, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Win_sync(window->handle);
        expect_pattern(window->bytes + slot(i), size, previous, i);

        MPI_Rget(bytes, size, MPI_BYTE, next, place, size, MPI_BYTE, window->handle, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        consume(bytes, size, rank, i);
    }
    close_epoch(window, LOCK_ALL);
}

// More puts than a send queue holds, to every rank and to itself.
static void many_small_puts(const Window *window) {
    begin("many small puts: %s window", FLAVOURS[window->flavour]);
    enum { PIECE = 8 };
    int share = 4000 / ranks * PIECE;
    uint8_t *bytes = outgoing(share, 0);
    open_epoch(window, LOCK_ALL);
    for (int at = 0; at < share; at += PIECE)
        for (int peer = 0; peer < ranks; peer++)
            MPI_Put(bytes + at, PIECE, MPI_BYTE, peer, window->starts[peer] + rank * share + at, PIECE, MPI_BYTE,
                    window->handle);
    MPI_Win_flush_local_all(window->handle);
    blank(bytes, share);
    close_epoch(window, LOCK_ALL);
    for (int peer = 0; peer < ranks; peer++) expect_pattern(window->bytes + peer * share, share, peer, 0);
    free(bytes);
}

void test_windows(void) {
    for (Flavour flavour = 0; flavour < FLAVOUR_COUNT; flavour++) {
        Window window = open_window(flavour, slot(SIZE_COUNT), MPI_INFO_NULL);
        for (Epoch epoch = 0; epoch < EPOCH_COUNT; epoch++) each_size(&window, epoch);
        strided(&window, (Strided){1, 600, 600}, (Strided){200, 3, 5});
        strided(&window, (Strided){30, 40, 41}, (Strided){4, 300, 512});
        strided(&window, (Strided){3, 200 * KIB, 201 * KIB}, (Strided){2, 300 * KIB, 333 * KIB});
        requests_and_flushes(&window);
        many_small_puts(&window);
        close_window(&window);
    }
}
