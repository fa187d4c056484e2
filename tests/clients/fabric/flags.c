// The flags of operations: selective completion, defaults and aliases, FI_INJECT, FI_MORE and completion levels.
#include "harness.h"

TEST(selective_queues_report_only_what_asks_and_what_fails) {
    PAIR(.selective = FI_TRANSMIT | FI_RECV);
    struct fid_cntr *sent = count(a, FI_SEND), *received = count(b, FI_RECV);
    uint64_t total = 0;
    FOR(size_t, size, SIZES) {
        void *in[] = {blank(size), blank(size), blank(size)}, *out = pattern(size, 1);
        POST(fi_trecv(b->ep, in[0], size, NULL, ANY, TAG, 0, ID(1)));
        POST(fi_trecvv(b->ep, split(in[1], size), NULL, PARTS, ANY, TAG, 0, ID(2)));
        POST(receive_with(b->ep, in[2], size, TAG, ID(3), FI_COMPLETION));
        POST(fi_tsend(a->ep, out, size, NULL, PEER, TAG, ID(4)));
        POST(fi_tsendv(a->ep, split(out, size), NULL, PARTS, PEER, TAG, ID(5)));
        POST(send_with(a->ep, out, size, TAG, ID(6), FI_COMPLETION));
        total += 3;
        UNTIL(fi_cntr_read(sent) == total && fi_cntr_read(received) == total);
        EXPECT(b->rx, ID(3), RECEIVED, .len = size, .tag = TAG);
        EXPECT(a->tx, ID(6), SENT);
        FOR(int, i, 0, 1, 2) CHECK(holds(in[i], size, 1));
    }
    POST(fi_trecv(b->ep, NULL, 0, NULL, ANY, TAG, 0, ID(7)));
    POST(fi_tsend(a->ep, "", 1, NULL, PEER, TAG, NULL));
    EXPECT_ERROR(b->rx, ID(7), RECEIVED, FI_ETRUNC);
    POST(fi_write(a->ep, "", 1, NULL, PEER, 0, 404, ID(8)));
    EXPECT_ERROR(a->tx, ID(8), FI_RMA | FI_WRITE, FI_EKEYREJECTED);
}

TEST(one_side_of_a_shared_queue_can_be_selective) {
    PAIR(.queues = ONE_QUEUE, .selective = FI_TRANSMIT);
    POST(fi_tsend(a->ep, NULL, 0, NULL, PEER, TAG, ID(1)));
    pass(b, PEER, a);
    EXPECT_NOTHING(a->tx);
}

TEST(default_flags_are_for_calls_that_take_none) {
    PAIR(.selective = FI_TRANSMIT | FI_RECV, .transmit_flags = FI_COMPLETION, .receive_flags = FI_COMPLETION);
    POST(receive_with(b->ep, NULL, 0, 1, ID(1), 0));
    POST(fi_trecv(b->ep, NULL, 0, NULL, ANY, 2, 0, ID(2)));
    POST(fi_tinject(a->ep, NULL, 0, PEER, 0));
    POST(send_with(a->ep, NULL, 0, 1, ID(1), 0));
    POST(fi_tsend(a->ep, NULL, 0, NULL, PEER, 2, ID(2)));
    EXPECT(b->rx, ID(2), RECEIVED, .tag = 2);
    EXPECT(a->tx, ID(2), SENT);
    EXPECT_NOTHING(a->tx);
}

static uint64_t flags_of(struct fid_ep *endpoint, uint64_t side) {
    OK(fi_control(&endpoint->fid, FI_GETOPSFLAG, &side));
    return side;
}

TEST(default_flags_can_be_read_and_changed) {
    PAIR(.selective = FI_TRANSMIT, .receive_flags = FI_MULTI_RECV);
    OK(fi_control(&a->ep->fid, FI_SETOPSFLAG, &(uint64_t){FI_TRANSMIT | FI_COMPLETION}));
    EQUAL(flags_of(a->ep, FI_TRANSMIT), FI_COMPLETION);
    EQUAL(flags_of(a->ep, FI_RECV), FI_MULTI_RECV);
    POST(fi_tsend(a->ep, NULL, 0, NULL, PEER, TAG, ID(1)));
    EXPECT(a->tx, ID(1), SENT);
    FOR(int, command, FI_GETOPSFLAG, FI_SETOPSFLAG) FOR(uint64_t, sides, 0, FI_TRANSMIT | FI_RECV)
        EQUAL(fi_control(&a->ep->fid, command, &sides), -FI_EINVAL);
}

TEST(an_alias_has_flags_of_its_own) {
    PAIR(.selective = FI_TRANSMIT, .receive_flags = FI_COMPLETION);
    struct fid_ep *alias;
    EQUAL(fi_ep_alias(a->ep, &alias, FI_COMPLETION), -FI_EINVAL);
    OPEN(alias, fi_ep_alias(a->ep, &alias, FI_TRANSMIT | FI_COMPLETION));
    EQUAL(flags_of(alias, FI_RECV), FI_COMPLETION);
    POST(fi_tsend(a->ep, NULL, 0, NULL, PEER, 1, ID(1)));
    POST(fi_tsend(alias, NULL, 0, NULL, PEER, 2, ID(2)));
    EXPECT(a->tx, ID(2), SENT);
    // The endpoint lasts as long as any of its aliases.
    CLOSE(a->ep);
    a->ep = alias;
    pass(a, PEER, b);
}

TEST(with_the_inject_flag_the_buffer_is_free_at_once) {
    FOR(uint64_t, others, 0, FI_COMPLETION, FI_COMPLETION | FI_MATCH_COMPLETE, FI_DELIVERY_COMPLETE) {
        PAIR(.selective = FI_TRANSMIT);
        size_t size = a->info->tx_attr->inject_size;
        void *out = pattern(size + 1, 1), *in = blank(size);
        EQUAL(RETRIED(send_with(a->ep, out, size + 1, TAG, NULL, FI_INJECT | others)), -FI_EMSGSIZE);
        EQUAL(RETRIED(fi_tinject(a->ep, out, size + 1, PEER, TAG)), -FI_EMSGSIZE);
        struct fi_msg_tagged message = {split(out, size), NULL, PARTS, PEER, TAG, 0, ID(1), 0};
        POST(fi_tsendmsg(a->ep, &message, FI_INJECT | others));
        memset(out, 0, size);
        POST(receive_with(b->ep, in, size, TAG, ID(2), 0));
        EXPECT(b->rx, ID(2), RECEIVED, .len = size, .tag = TAG);
        CHECK(holds(in, size, 1));
        if (others & FI_COMPLETION) EXPECT(a->tx, ID(1), SENT);
        EXPECT_NOTHING(a->tx);
    }
}

TEST(more_holds_nothing_back_for_good) {
    FOR(uint64_t, flags, 0, FI_INJECT, FI_COMPLETION) {
        PAIR(.selective = FI_TRANSMIT);
        warm_up();
        for (int i = 0; i < 100; i++) POST(receive_with(b->ep, NULL, 0, i, ID(i), i < 99 ? FI_MORE : 0));
        // Even the last says that more will come.
        for (int i = 0; i < 100; i++) POST(send_with(a->ep, NULL, 0, i, NULL, flags | FI_MORE));
        for (int i = 0; i < 100; i++) EXPECT(b->rx, ID(i), RECEIVED, .tag = i);
    }
}

TEST(an_inject_needs_no_further_call_of_its_sender) {
    PAIR(.selective = FI_TRANSMIT);
    warm_up();
    neglect(&a->tx->fid), neglect(&a->rx->fid);
    for (int i = 0; i < 10; i++) OK(send_with(a->ep, NULL, 0, i, NULL, FI_INJECT | (i < 9 ? FI_MORE : 0)));
    OK(fi_tinject(a->ep, NULL, 0, PEER, 10));
    for (int i = 0; i <= 10; i++) {
        POST(receive_with(b->ep, NULL, 0, i, NULL, 0));
        EXPECT(b->rx, NULL, RECEIVED, .tag = i);
    }
}

TEST(delivery_waits_for_the_peer_and_fills_a_posted_buffer) {
    FOR(uint64_t, level, FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE) FOR(size_t, size, 1, 20000, LONG) {
        PAIR();
        warm_up();
        void *in = blank(size);
        POST(receive_with(b->ep, in, size, TAG, NULL, 0));
        POST(send_with(a->ep, pattern(size, 1), size, TAG, ID(1), level));
        for (int i = 0; i < 1000; i++) EQUAL(fi_cq_read(a->tx, &(Entry){0}, 1), -FI_EAGAIN);
        EXPECT(a->tx, ID(1), SENT);
        CHECK(holds(in, size, 1));
        close_all();
    }
}

TEST(only_a_match_waits_for_a_receive) {
    FOR(uint64_t, level, FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE) {
        PAIR(.transmit_flags = level);
        POST(fi_tsend(a->ep, "", 1, NULL, PEER, TAG, ID(1)));
        if (level == FI_MATCH_COMPLETE) {
            EXPECT_NOTHING(a->tx);
            POST(receive_with(b->ep, blank(1), 1, TAG, NULL, 0));
        }
        EXPECT(a->tx, ID(1), SENT);
    }
}

TEST(a_transmitted_message_outlives_its_sender) {
    PAIR();
    POST(send_with(a->ep, pattern(20000, 1), 20000, TAG, ID(1), FI_TRANSMIT_COMPLETE));
    EXPECT(a->tx, ID(1), SENT);
    CLOSE(a->ep);
    settle();
    void *in = blank(20000);
    POST(receive_with(b->ep, in, 20000, TAG, ID(2), 0));
    EXPECT(b->rx, ID(2), RECEIVED, .len = 20000, .tag = TAG);
    CHECK(holds(in, 20000, 1));
}

TEST(a_flag_that_is_not_offered_is_refused_and_not_passed_over) {
    PAIR();
    FOR(uint64_t, flag, FI_FENCE, FI_TRIGGER, FI_COMMIT_COMPLETE, FI_MULTICAST) {
        EQUAL(send_with(a->ep, NULL, 0, TAG, NULL, flag), -FI_EBADFLAGS);
        EQUAL(write_with(a->ep, NULL, 0, 1, NULL, flag), -FI_EBADFLAGS);
    }
    FOR(uint64_t, flag, FI_TRIGGER, FI_PEEK, FI_CLAIM, FI_DISCARD)
        EQUAL(fi_recvmsg(a->ep, &(struct fi_msg){.addr = ANY}, flag), -FI_EBADFLAGS);
    struct fi_msg_atomic atomic = {
        &(struct fi_ioc){"", 1}, NULL, 1, PEER, &(struct fi_rma_ioc){0, 1, 1}, 1, FI_UINT8, FI_SUM, NULL, 0};
    EQUAL(fi_atomicmsg(a->ep, &atomic, FI_TAGGED), -FI_EBADFLAGS);
    CHECK(RETRIED(fi_atomicmsg(a->ep, &atomic, FI_REMOTE_CQ_DATA)) < 0);
}
