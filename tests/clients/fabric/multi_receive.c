// FI_MULTI_RECV: one buffer for many messages.
#include "harness.h"

enum { SIZE = 96, LEAST = 100, ROOM = 4 * SIZE + LEAST - 1 };

static char *post_buffer(Options options, uint64_t flags) {
    options.more_caps = FI_MULTI_RECV;
    pair(PREPARED(), prepare_node(options));
    OK(fi_setopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &(size_t){LEAST}, sizeof(size_t)));
    char *in = blank(ROOM);
    struct fi_msg message = {&(struct iovec){in, ROOM}, NULL, 1, ANY, in};
    if (options.receive_flags) POST(fi_recv(b->ep, in, ROOM, NULL, ANY, in));
    else POST(fi_recvmsg(b->ep, &message, FI_MULTI_RECV | flags));
    return in;
}

static void send_some(int count) {
    for (int i = 0; i < count; i++) POST(fi_injectdata(a->ep, pattern(SIZE, i), SIZE, i, PEER));
}

static void expect_piece(char *in, int i, uint64_t flags) {
    EXPECT(b->rx, in, FI_RECV | FI_MSG | FI_REMOTE_CQ_DATA | flags, .len = SIZE, .buf = in + i * SIZE, .data = i);
    OK(memcmp(in + i * SIZE, pattern(SIZE, i), SIZE));
}

TEST(messages_are_packed_until_too_little_is_left) {
    FOR(uint64_t, by_default, 0, FI_MULTI_RECV) {
        char *in = post_buffer((Options){.receive_flags = by_default}, 0);
        send_some(5);
        FOR(int, i, 0, 1, 2, 3) expect_piece(in, i, i == 3 ? FI_MULTI_RECV : 0);
        EXPECT_NOTHING(b->rx);
        CHECK(is_blank(in + 4 * SIZE, ROOM - 4 * SIZE));
    }
}

TEST(it_takes_messages_that_came_before_it) {
    char *in = post_buffer((Options){.receive_flags = FI_MULTI_RECV}, 0);
    send_some(4), send_some(4);
    settle();
    FOR(int, round, 0, 1) {
        FOR(int, i, 0, 1, 2, 3) expect_piece(in, i, i == 3 ? FI_MULTI_RECV : 0);
        POST(fi_recv(b->ep, memset(in, 0, ROOM), ROOM, NULL, ANY, in));
    }
}

TEST(its_release_is_reported_even_by_a_selective_queue) {
    char *in = post_buffer((Options){.selective = FI_RECV}, 0);
    send_some(3);
    EXPECT_NOTHING(b->rx);
    POST(fi_injectdata(a->ep, pattern(SIZE, 3), SIZE, 3, PEER));
    expect_piece(in, 3, FI_MULTI_RECV);
    in = post_buffer((Options){.selective = FI_RECV}, FI_COMPLETION);
    send_some(1);
    expect_piece(in, 0, 0);
}

TEST(cancelling_releases_it) {
    FOR(uint64_t, selective, 0, FI_RECV) FOR(int, count, 0, 2) {
        char *in = post_buffer((Options){.selective = selective}, 0);
        send_some(count);
        UNTIL(!count || !is_blank(in + SIZE, SIZE));
        OK(fi_cancel(&b->ep->fid, in));
        for (int i = 0; i < count && !selective; i++) expect_piece(in, i, 0);
        EXPECT_ERROR(b->rx, in, FI_RECV | FI_MSG | FI_MULTI_RECV, FI_ECANCELED);
        send_some(1);
        EXPECT_NOTHING(b->rx);
    }
}

TEST(a_message_that_does_not_fit_is_truncated_and_releases_it) {
    char *in = post_buffer((Options){0}, 0);
    send_some(1);
    POST(fi_inject(a->ep, pattern(ROOM, 9), ROOM, PEER));
    expect_piece(in, 0, 0);
    struct fi_cq_err_entry error = EXPECT_ERROR(b->rx, in, FI_RECV | FI_MSG | FI_MULTI_RECV, FI_ETRUNC);
    CHECK(error.buf == in + SIZE && error.len == ROOM - SIZE && error.olen == SIZE && holds(error.buf, error.len, 9));
}

TEST(its_release_comes_after_a_long_message_in_it) {
    PAIR(.more_caps = FI_MULTI_RECV, .receive_flags = FI_MULTI_RECV);
    OK(fi_setopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &(size_t){64}, sizeof(size_t)));
    char *in = blank(LONG + 100);
    POST(fi_recv(b->ep, in, LONG + 100, NULL, ANY, in));
    POST(fi_send(a->ep, pattern(LONG, 1), LONG, NULL, PEER, NULL));
    POST(fi_send(a->ep, pattern(64, 2), 64, NULL, PEER, NULL));
    EXPECT(b->rx, in, FI_RECV | FI_MSG, .len = LONG, .buf = in);
    EXPECT(b->rx, in, FI_RECV | FI_MSG | FI_MULTI_RECV, .len = 64);
    OK(memcmp(in, pattern(LONG, 1), LONG));
}

TEST(the_least_room_can_be_read_back) {
    post_buffer((Options){0}, 0);
    size_t least = 0, length = sizeof least;
    OK(fi_getopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, &length));
    CHECK(least == LEAST && length == sizeof least);
    EQUAL(fi_getopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, &(size_t){1}), -FI_ETOOSMALL);
    EQUAL(fi_setopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, 1), -FI_EINVAL);
    EQUAL(fi_getopt(&b->ep->fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &least, &length), -FI_ENOPROTOOPT);
    EQUAL(fi_setopt(&b->ep->fid, 99, 99, &least, length), -FI_ENOPROTOOPT);
}

TEST(it_is_in_one_piece) {
    PAIR(.more_caps = FI_MULTI_RECV, .receive_flags = FI_MULTI_RECV);
    EQUAL(fi_recvv(b->ep, split(blank(ROOM), ROOM), NULL, PARTS, ANY, NULL), -FI_EINVAL);
}
