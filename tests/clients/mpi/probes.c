// Looking at a message before receiving it, and claiming it.
#include "harness.h"

static void expect_no_message(int tag) {
    int found;
    MPI_Message message;
    MPI_Iprobe(MPI_ANY_SOURCE, tag, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    MPI_Improbe(MPI_ANY_SOURCE, tag, WORLD, &found, &message, MPI_STATUS_IGNORE);
    CHECK(!found);
}

static void probes_leave_the_message(void) {
    begin("probe and iprobe");
    Send sends[SIZE_COUNT];
    for (int i = 0; i < SIZE_COUNT; i++) sends[i] = start_send(SIZES[i], i, next, i, WORLD);
    for (int i = 0; i < SIZE_COUNT; i++) {
        MPI_Status status;
        for (int found = 0; !found;) MPI_Iprobe(previous, i, WORLD, &found, &status);
        expect_status(&status, previous, i, SIZES[i]);
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        expect_status(&status, previous, i, SIZES[i]);
        uint8_t *in = incoming(SIZES[i]);
        MPI_Recv(in, SIZES[i], MPI_BYTE, previous, i, WORLD, MPI_STATUS_IGNORE);
        consume(in, SIZES[i], previous, i);
        expect_no_message(i);
    }
    finish_sends(sends, SIZE_COUNT);
}

// All the messages have one tag. They are claimed in order and received in reverse.
static void matched_probes_take_the_message(void) {
    begin("mprobe and improbe");
    Send sends[SIZE_COUNT];
    MPI_Message messages[SIZE_COUNT];
    MPI_Status status;
    for (int i = 0; i < SIZE_COUNT; i++) sends[i] = start_send(SIZES[i], i, next, 3, WORLD);
    for (int i = 0; i < SIZE_COUNT; i++) {
        if (i % 2) MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &messages[i], &status);
        else for (int found = 0; !found;) MPI_Improbe(previous, 3, WORLD, &found, &messages[i], &status);
        expect_status(&status, previous, 3, SIZES[i]);
    }
    expect_no_message(MPI_ANY_TAG);

    for (int i = SIZE_COUNT - 1; i >= 0; i--) {
        uint8_t *in = incoming(SIZES[i]);
        if (i % 3) {
            MPI_Mrecv(in, SIZES[i], MPI_BYTE, &messages[i], &status);
        } else {
            MPI_Request request;
            MPI_Imrecv(in, SIZES[i], MPI_BYTE, &messages[i], &request);
            MPI_Wait(&request, &status);
        }
        expect_status(&status, previous, 3, SIZES[i]);
        consume(in, SIZES[i], previous, i);
    }
    finish_sends(sends, SIZE_COUNT);
}

void test_probes(void) {
    probes_leave_the_message();
    matched_probes_take_the_message();
}
