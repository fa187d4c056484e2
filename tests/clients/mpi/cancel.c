// Cancelling receives. MPI has deprecated the cancelling of sends.
#include "harness.h"

static bool cancel(MPI_Request *request) {
    MPI_Status status;
    int cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

static void messages_pass_over_cancelled_receives(void) {
    begin("cancelling every other receive");
    enum { COUNT = 20, SIZE = 100 };
    uint8_t *in[2 * COUNT];
    MPI_Request receives[2 * COUNT];
    Send sends[COUNT];
    for (int i = 0; i < 2 * COUNT; i++) {
        in[i] = incoming(SIZE);
        MPI_Irecv(in[i], SIZE, MPI_BYTE, i % 3 ? previous : MPI_ANY_SOURCE, i % 5 ? 0 : MPI_ANY_TAG, WORLD,
                  &receives[i]);
    }
    for (int i = 0; i < COUNT; i++) CHECK(cancel(&receives[2 * i]));
    MPI_Barrier(WORLD);
    for (int i = 0; i < COUNT; i++) sends[i] = start_send(SIZE, i, next, 0, WORLD);
    for (int i = 0; i < COUNT; i++) {
        MPI_Wait(&receives[2 * i + 1], MPI_STATUS_IGNORE);
        consume(in[2 * i + 1], SIZE, previous, i);
        expect_blank(in[2 * i], SIZE);
        free(in[2 * i]);
    }
    finish_sends(sends, COUNT);
}

// Either may win, but the message must arrive once and whole.
static void cancel_races_with_the_message(void) {
    begin("cancelling a receive whose message is on its way");
    for (int i = 0; i < 2 * SIZE_COUNT; i++) {
        int size = SIZES[i / 2];
        uint8_t *in = incoming(size);
        MPI_Request request;
        Send send = start_send(size, i, next, i, WORLD);
        if (i % 2) MPI_Probe(previous, i, WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(in, size, MPI_BYTE, previous, i, WORLD, &request);
        if (cancel(&request)) {
            expect_blank(in, size);
            MPI_Recv(in, size, MPI_BYTE, previous, i, WORLD, MPI_STATUS_IGNORE);
        }
        consume(in, size, previous, i);
        finish_sends(&send, 1);
    }
}

void test_cancel(void) {
    messages_pass_over_cancelled_receives();
    cancel_races_with_the_message();
}
