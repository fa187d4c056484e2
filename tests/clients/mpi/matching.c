// Which receive gets which message: wildcards, order, communicators, unexpected messages and truncation.
#include "harness.h"

static void receive(int size, int number, int tag, MPI_Comm comm) {
    uint8_t *in = incoming(size);
    MPI_Status status;
    MPI_Recv(in, size, MPI_BYTE, previous, tag, comm, &status);
    expect_status(&status, previous, tag, size);
    consume(in, size, previous, number);
}

static void wildcards_keep_each_senders_order(void) {
    begin("any source and any tag");
    enum { EACH = SIZE_COUNT - 1 }; // The largest size would be slow, from all to all.
    Send sends[ranks * EACH];
    int seen[ranks];
    for (int peer = 0; peer < ranks; peer++) {
        seen[peer] = 0;
        for (int i = 0; i < EACH; i++) sends[peer * EACH + i] = start_send(SIZES[i], i, peer, i, WORLD);
    }
    for (int left = ranks * EACH; left > 0; left--) {
        uint8_t *in = incoming(SIZES[EACH - 1]);
        MPI_Status status;
        MPI_Recv(in, SIZES[EACH - 1], MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        int source = status.MPI_SOURCE;
        CHECK(source >= 0 && source < ranks && seen[source] < EACH);
        int i = seen[source]++;
        expect_status(&status, source, i, SIZES[i]);
        consume(in, SIZES[i], source, i);
    }
    finish_sends(sends, ranks * EACH);
}

static void receives_pick_their_source(void) {
    begin("one tag from every source");
    Send sends[ranks];
    for (int peer = 0; peer < ranks; peer++) sends[peer] = start_send(100, peer, peer, 0, WORLD);
    MPI_Barrier(WORLD);
    for (int peer = ranks - 1; peer >= 0; peer--) {
        uint8_t *in = incoming(100);
        MPI_Recv(in, 100, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
        consume(in, 100, peer, rank);
    }
    finish_sends(sends, ranks);
}

// The messages shrink, so each has a chance to overtake. The receives take turns in what they leave open.
static void receives_match_in_the_order_posted(void) {
    begin("the order of posted receives");
    uint8_t *in[SIZE_COUNT];
    MPI_Request receives[SIZE_COUNT];
    Send sends[SIZE_COUNT];
    for (int i = SIZE_COUNT - 1; i >= 0; i--) {
        in[i] = incoming(SIZES[i]);
        MPI_Irecv(in[i], SIZES[i], MPI_BYTE, i & 1 ? MPI_ANY_SOURCE : previous, i & 2 ? MPI_ANY_TAG : 7, WORLD,
                  &receives[i]);
    }
    MPI_Barrier(WORLD);
    for (int i = SIZE_COUNT - 1; i >= 0; i--) sends[i] = start_send(SIZES[i], i, next, 7, WORLD);
    for (int i = 0; i < SIZE_COUNT; i++) {
        MPI_Status status;
        MPI_Wait(&receives[i], &status);
        expect_status(&status, previous, 7, SIZES[i]);
        consume(in[i], SIZES[i], previous, i);
    }
    finish_sends(sends, SIZE_COUNT);
}

static void communicators_and_high_tags_stay_apart(void) {
    begin("communicators and the highest tag");
    MPI_Comm other;
    MPI_Comm_dup(WORLD, &other);
    int *highest, found;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &highest, &found);
    CHECK(found);
    Send sends[3];
    sends[0] = start_send(50, 0, next, *highest / 2, WORLD);
    sends[1] = start_send(50, 1, next, *highest, WORLD);
    sends[2] = start_send(50, 2, next, *highest, other);
    receive(50, 2, *highest, other);
    receive(50, 1, *highest, WORLD);
    receive(50, 0, *highest / 2, WORLD);
    finish_sends(sends, 3);
    MPI_Comm_free(&other);
}

static int unexpected_size(int number) { return number % 500 == 0 ? 300 * KIB : number % 10 == 0 ? 5000 : number % 70; }

// The last message is received first, so all the others have to wait without holding it up.
static void many_unexpected_messages(void) {
    begin("many unexpected messages");
    enum { COUNT = 3000, TAGS = 5 };
    static Send sends[COUNT + 1];
    for (int i = 0; i < COUNT; i++) sends[i] = start_send(unexpected_size(i), i, next, i % TAGS, WORLD);
    sends[COUNT] = start_send(8, COUNT, next, TAGS, WORLD);
    receive(8, COUNT, TAGS, WORLD);
    for (int tag = TAGS - 1; tag >= 0; tag--)
        for (int i = tag; i < COUNT; i += TAGS) receive(unexpected_size(i), i, tag, WORLD);
    finish_sends(sends, COUNT + 1);
}

static void truncation(bool unexpected) {
    begin("truncation of %s messages", unexpected ? "unexpected" : "expected");
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int i = 1; i < SIZE_COUNT; i++) {
        int room = SIZES[i - 1], class;
        uint8_t *in = incoming(room);
        Send send;
        MPI_Request request;
        MPI_Status status;
        if (unexpected) {
            send = start_send(SIZES[i], i, next, i, WORLD);
            MPI_Probe(previous, i, WORLD, MPI_STATUS_IGNORE);
        }
        MPI_Irecv(in, room, MPI_BYTE, MPI_ANY_SOURCE, i, WORLD, &request);
        if (!unexpected) {
            MPI_Barrier(WORLD);
            send = start_send(SIZES[i], i, next, i, WORLD);
        }
        MPI_Error_class(MPI_Wait(&request, &status), &class);
        CHECK(class == MPI_ERR_TRUNCATE);
        CHECK(status.MPI_SOURCE == previous && status.MPI_TAG == i);
        consume(in, room, previous, i);
        CHECK(MPI_Wait(&send.request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
        free(send.bytes);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

void test_matching(void) {
    wildcards_keep_each_senders_order();
    receives_pick_their_source();
    receives_match_in_the_order_posted();
    communicators_and_high_tags_stay_apart();
    many_unexpected_messages();
    truncation(false);
    truncation(true);
}
