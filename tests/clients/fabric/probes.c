// Peeking, claiming, discarding and cancelling.
#include "harness.h"

static struct fi_context first, second;

// Peeks until the message is there, and leaves the entry in the queue.
static void peek_until_found(uint64_t tag, void *context, uint64_t flags) {
    UNTIL((OK(receive_with(b->ep, NULL, 0, tag, context, FI_PEEK | flags)),
           fi_cq_readerr(b->rx, &(struct fi_cq_err_entry){0}, 0) == -FI_EAGAIN));
}

static void expect_no_message(uint64_t tag) {
    OK(receive_with(b->ep, NULL, 0, tag, &second, FI_PEEK));
    EXPECT_ERROR(b->rx, &second, RECEIVED, FI_ENOMSG);
}

TEST(a_peek_describes_a_message_and_leaves_it) {
    PAIR(.more_caps = FI_SOURCE | FI_DIRECTED_RECV);
    FOR(size_t, size, SIZES) {
        expect_no_message(TAG);
        POST(send_with(a->ep, pattern(size, 1), size, TAG, NULL, FI_REMOTE_CQ_DATA));
        FOR(int, time, 1, 2) {
            peek_until_found(TAG, &first, 0);
            EQUAL(EXPECT(b->rx, &first, RECEIVED | FI_REMOTE_CQ_DATA, .len = size, .data = DATA, .tag = TAG), PEER);
        }
        expect_no_message(TAG + 1);
        void *in = blank(size);
        POST(receive_with(b->ep, in, size, TAG, in, 0));
        EXPECT(b->rx, in, RECEIVED | FI_REMOTE_CQ_DATA, .len = size, .data = DATA, .tag = TAG);
        CHECK(holds(in, size, 1));
    }
}

TEST(a_claimed_message_goes_only_to_its_context) {
    PAIR();
    FOR(size_t, size, SIZES) {
        FOR(int, seed, 1, 2) POST(fi_tsend(a->ep, pattern(size, seed), size, NULL, PEER, TAG, NULL));
        FOR(int, seed, 1, 2) {
            peek_until_found(TAG, seed == 1 ? &first : &second, FI_CLAIM);
            EXPECT(b->rx, seed == 1 ? &first : &second, RECEIVED, .len = size, .tag = TAG);
        }
        expect_no_message(TAG);
        FOR(int, seed, 2, 1) {
            void *in = blank(size), *context = seed == 1 ? &first : &second;
            POST(fi_trecvmsg(b->ep, &(struct fi_msg_tagged){split(in, size), NULL, PARTS, .context = context},
                             FI_CLAIM));
            EXPECT(b->rx, context, RECEIVED, .len = size, .tag = TAG);
            CHECK(holds(in, size, seed));
        }
    }
    FOR(uint64_t, flags, FI_CLAIM, FI_CLAIM | FI_DISCARD)
        EQUAL(receive_with(b->ep, NULL, 0, TAG, &first, flags), -FI_EINVAL);
}

TEST(a_context_holds_one_claim_and_loses_none) {
    PAIR();
    FOR(int, tag, 1, 2) POST(fi_tinject(a->ep, NULL, 0, PEER, tag));
    peek_until_found(1, &first, FI_CLAIM);
    EXPECT(b->rx, &first, RECEIVED, .tag = 1);
    EQUAL(receive_with(b->ep, NULL, 0, 2, &first, FI_PEEK | FI_CLAIM), -FI_EINVAL);
    peek_until_found(2, &first, FI_DISCARD);
    EXPECT(b->rx, &first, RECEIVED, .tag = 2);
    POST(receive_with(b->ep, NULL, 0, 0, &first, FI_CLAIM));
    EXPECT(b->rx, &first, RECEIVED, .tag = 1);
}

TEST(a_claimed_message_can_be_truncated_or_received_quietly) {
    PAIR(.selective = FI_RECV);
    FOR(size_t, room, 50, 100) {
        void *in = blank(room);
        POST(fi_tinject(a->ep, pattern(100, 1), 100, PEER, TAG));
        peek_until_found(TAG, &first, FI_CLAIM | FI_COMPLETION);
        EXPECT(b->rx, &first, RECEIVED, .len = 100, .tag = TAG);
        POST(receive_with(b->ep, in, room, TAG, &first, FI_CLAIM));
        if (room < 100) EQUAL(EXPECT_ERROR(b->rx, &first, RECEIVED, FI_ETRUNC).olen, 50);
        EXPECT_NOTHING(b->rx);
        CHECK(holds(in, room, 1));
    }
}

TEST(a_discarded_message_is_gone_and_its_send_completes) {
    PAIR();
    FOR(size_t, size, SIZES) FOR(uint64_t, flag, FI_DISCARD, FI_CLAIM) {
        POST(send_with(a->ep, blank(size), size, TAG, ID(1), FI_MATCH_COMPLETE));
        peek_until_found(TAG, &first, flag);
        EXPECT(b->rx, &first, RECEIVED, .len = size, .tag = TAG);
        if (flag == FI_CLAIM) {
            // The buffer is ignored.
            POST(receive_with(b->ep, NULL, size, TAG, &first, FI_CLAIM | FI_DISCARD));
            EXPECT(b->rx, &first, RECEIVED, .len = size, .tag = TAG);
        }
        EXPECT(a->tx, ID(1), SENT);
        expect_no_message(TAG);
    }
}

TEST(a_cancelled_receive_fails_and_takes_no_message) {
    FOR(uint64_t, selective, 0, FI_RECV) {
        PAIR(.selective = selective);
        void *in = blank(8);
        POST(fi_recv(b->ep, in, 8, NULL, ANY, ID(1)));
        POST(fi_trecvv(b->ep, split(in, 8), NULL, PARTS, ANY, TAG, 0, ID(2)));
        POST(receive_with(b->ep, blank(8), 8, TAG, ID(3), FI_COMPLETION));
        FOR(int, id, 2, 1, 1, 404) OK(fi_cancel(&b->ep->fid, ID(id)));
        EXPECT_ERROR(b->rx, ID(2), RECEIVED, FI_ECANCELED);
        EXPECT_ERROR(b->rx, ID(1), FI_RECV | FI_MSG, FI_ECANCELED);
        POST(fi_inject(a->ep, "message", 8, PEER));
        POST(fi_tinject(a->ep, "message", 8, PEER, TAG));
        EXPECT(b->rx, ID(3), RECEIVED, .len = 8, .tag = TAG);
        EXPECT_NOTHING(b->rx);
        CHECK(is_blank(in, 8));
    }
}

TEST(a_cancel_ends_one_receive_and_none_with_no_context) {
    PAIR();
    FOR(int, id, 0, 1, 1) POST(receive_with(b->ep, NULL, 0, id, ID(id), 0));
    FOR(int, id, 0, 1) OK(fi_cancel(&b->ep->fid, ID(id)));
    EXPECT_ERROR(b->rx, ID(1), RECEIVED, FI_ECANCELED);
    FOR(int, id, 0, 1) {
        POST(fi_tinject(a->ep, NULL, 0, PEER, id));
        EXPECT(b->rx, ID(id), RECEIVED, .tag = id);
    }
}
