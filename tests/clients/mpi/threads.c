// MPI_THREAD_MULTIPLE: several threads of each rank in the library at once.
#include "window.h"

#include <pthread.h>

enum { THREADS = 3, ROUNDS = SIZE_COUNT - 1, SLOT = 5000 };

static MPI_Comm own_comm[THREADS];
static Window window;

static void on_each_thread(const char *name, void *(*work)(void *)) {
    begin("threads that %s", name);
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void *exchange(void *argument) {
    int thread = (intptr_t)argument;
    for (int i = 0; i < ROUNDS; i++) {
        int number = thread * ROUNDS + i;
        Send send = start_send(SIZES[i], number, next, thread, WORLD);
        uint8_t *in = incoming(SIZES[i]);
        MPI_Status status;
        MPI_Recv(in, SIZES[i], MPI_BYTE, previous, thread, WORLD, &status);
        expect_status(&status, previous, thread, SIZES[i]);
        consume(in, SIZES[i], previous, number);
        finish_sends(&send, 1);
    }
    return NULL;
}

static _Atomic int times_claimed[THREADS * ROUNDS];

static void *claim(void *argument) {
    int first = (intptr_t)argument * ROUNDS;
    Send sends[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) sends[i] = start_send(SIZES[i], first + i, next, first + i, WORLD);
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Message message;
        MPI_Status status;
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
        int number = status.MPI_TAG, size = SIZES[number % ROUNDS];
        CHECK(number < THREADS * ROUNDS && times_claimed[number]++ == 0);
        expect_status(&status, previous, number, size);
        uint8_t *in = incoming(size);
        MPI_Mrecv(in, size, MPI_BYTE, &message, MPI_STATUS_IGNORE);
        consume(in, size, previous, number);
    }
    finish_sends(sends, ROUNDS);
    return NULL;
}

static void *reduce(void *argument) {
    int thread = (intptr_t)argument;
    for (int i = 0; i < ROUNDS; i++) {
        int term = rank + thread * i, sum;
        MPI_Allreduce(&term, &sum, 1, MPI_INT, MPI_SUM, own_comm[thread]);
        CHECK(sum == ranks * (ranks - 1) / 2 + ranks * thread * i);
    }
    return NULL;
}

static void *put_and_get(void *argument) {
    int thread = (intptr_t)argument;
    MPI_Aint place = window.starts[next] + thread * SLOT;
    for (int i = 0; i < ROUNDS; i++) {
        uint8_t *out = outgoing(SLOT, thread * ROUNDS + i), *in = incoming(SLOT);
        MPI_Put(out, SLOT, MPI_BYTE, next, place, SLOT, MPI_BYTE, window.handle);
        MPI_Win_flush(next, window.handle);
        MPI_Get(in, SLOT, MPI_BYTE, next, place, SLOT, MPI_BYTE, window.handle);
        MPI_Win_flush(next, window.handle);
        consume(in, SLOT, rank, thread * ROUNDS + i);
        free(out);
    }
    return NULL;
}

void test_threads(void) {
    on_each_thread("exchange under their own tags", exchange);
    on_each_thread("compete for messages", claim);

    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(WORLD, &own_comm[i]);
    on_each_thread("reduce on their own communicators", reduce);
    for (int i = 0; i < THREADS; i++) MPI_Comm_free(&own_comm[i]);

    window = open_window(CREATED, THREADS * SLOT, MPI_INFO_NULL);
    open_epoch(&window, LOCK_ALL);
    on_each_thread("share a window", put_and_get);
    close_epoch(&window, LOCK_ALL);
    close_window(&window);
}
