// fi_cq(3) without blocking: formats, batches, errors, and queues that are shared.
#include "harness.h"

static void fill_queue(int count) {
    for (int i = 1; i <= count; i++) {
        POST(fi_trecv(b->ep, blank(i), i, NULL, ANY, i, 0, ID(i)));
        POST(fi_tinjectdata(a->ep, pattern(i, 0), i, 100 + i, PEER, i));
    }
}

TEST(each_format_fills_just_its_own_fields) {
    size_t sizes[] = {[FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry), sizeof(struct fi_cq_msg_entry),
                      sizeof(struct fi_cq_data_entry), sizeof(struct fi_cq_tagged_entry)};
    FOR(enum fi_cq_format, format, FI_CQ_FORMAT_CONTEXT, FI_CQ_FORMAT_MSG, FI_CQ_FORMAT_DATA, FI_CQ_FORMAT_TAGGED) {
        PAIR(.format = format, .more_caps = FI_SOURCE);
        fill_queue(5);
        char *entries = blank(5 * sizes[format]);
        fi_addr_t *sources = blank(5 * sizeof *sources);
        for (ssize_t read = 0, more; read < 4; read += more) {
            more = RETRIED(fi_cq_readfrom(b->rx, entries + read * sizes[format], 4 - read, sources + read));
            CHECK(more > 0);
        }
        CHECK(is_blank(entries + 4 * sizes[format], sizes[format]) && is_blank(sources + 4, sizeof *sources));
        for (int i = 1; i <= 4; i++) {
            Entry wanted = {ID(i), RECEIVED | FI_REMOTE_CQ_DATA, i, NULL, 100 + i, i}, found = wanted;
            memcpy(&found, entries + (i - 1) * sizes[format], sizes[format]);
            found.buf = NULL;
            CHECK(!memcmp(&found, &wanted, sizeof found) && sources[i - 1] == PEER);
        }
    }
    struct fi_cq_attr unspecified = {0};
    OPEN(a->tx, fi_cq_open(a->domain, &unspecified, &a->tx, NULL));
    CHECK(unspecified.format != FI_CQ_FORMAT_UNSPEC);
}

TEST(a_small_queue_never_overruns) {
    b = open_domain((Options){0});
    OPEN(b->rx, fi_cq_open(b->domain, &(struct fi_cq_attr){.size = 2, .format = FI_CQ_FORMAT_TAGGED}, &b->rx, NULL));
    add_endpoint(b);
    pair(PREPARED(), b);
    fill_queue(1000);
    for (int i = 1; i <= 1000; i++)
        EXPECT(b->rx, ID(i), RECEIVED | FI_REMOTE_CQ_DATA, .len = i, .data = 100 + i, .tag = i);
}

TEST(an_error_keeps_its_place_and_blocks_reads_until_it_is_taken) {
    PAIR();
    struct fid_cntr *received = count(b, FI_RECV);
    neglect(&b->rx->fid);
    FOR(int, id, 1, 2, 3) {
        POST(receive_with(b->ep, blank(1), id != 2, TAG, ID(id), 0));
        POST(fi_tinject(a->ep, "", 1, PEER, TAG));
    }
    UNTIL(fi_cntr_read(received) == 2);
    Entry entries[3];
    EQUAL(fi_cq_read(b->rx, entries, 3), 1);
    FOR(int, time, 1, 2) EQUAL(fi_cq_read(b->rx, entries, 3), -FI_EAVAIL);
    EXPECT_ERROR(b->rx, ID(2), RECEIVED, FI_ETRUNC);
    EQUAL(fi_cq_readerr(b->rx, &(struct fi_cq_err_entry){0}, 0), -FI_EAGAIN);
    EXPECT(b->rx, ID(3), RECEIVED, .len = 1, .tag = TAG);
}

static void read_a_truncation(struct fi_cq_err_entry *error) {
    POST(fi_recv(b->ep, NULL, 0, NULL, ANY, NULL));
    POST(fi_inject(a->ep, "", 1, PEER));
    EQUAL(RETRIED(fi_cq_readerr(b->rx, error, 0)), 1);
    EQUAL(error->err, FI_ETRUNC);
}

TEST(error_data_stays_within_the_room_given_and_an_error_has_words) {
    PAIR();
    FOR(size_t, room, 0, 1, b->info->domain_attr->max_err_data) {
        char *data = blank(room), *start = blank(5);
        struct fi_cq_err_entry error = {.err_data = data, .err_data_size = room};
        read_a_truncation(&error);
        CHECK(room ? error.err_data == data && error.err_data_size <= room : error.err_data != data);
        CHECK(is_blank(data + room, 1));
        const char *words = fi_cq_strerror(b->rx, error.prov_errno, error.err_data, NULL, 0);
        CHECK(strstr(words, "did not fit"));
        CHECK(fi_cq_strerror(b->rx, error.prov_errno, error.err_data, start, 5) == start);
        CHECK(strlen(start) == 4 && !strncmp(start, words, 4) && is_blank(start + 5, 1));
    }
    FOR(int, number, -1, 0, FI_ETRUNC, INT32_MAX, INT32_MIN + 1) CHECK(*fi_cq_strerror(b->rx, number, NULL, NULL, 0));
}

TEST(an_error_entry_that_was_not_cleared_does_no_harm) {
    PAIR();
    struct fi_cq_err_entry error;
    // Its err_data points nowhere, and claims to be long.
    memset(&error, 0x5a, sizeof error);
    read_a_truncation(&error);
    EQUAL(error.err_data_size, 0);
}

TEST(an_error_entry_is_as_long_as_the_programs_release_has_it) {
    FOR(uint32_t, api, FI_VERSION(1, 4), API, fi_version()) {
        PAIR(.api = api);
        // 1.5 added err_data_size, and 1.20 src_addr.
        size_t size = offsetof(struct fi_cq_err_entry, err_data_size) + 8 * (api >= FI_VERSION(1, 5)) +
                      8 * (api >= FI_VERSION(1, 20));
        void *entry = memset(blank(size + 16), 0, size);
        fi_addr_t *source = api >= FI_VERSION(1, 20) ? memset(entry + size - 8, 1, 8) : NULL;
        read_a_truncation(entry);
        CHECK(is_blank(entry + size, 16) && (!source || *source == PEER));
    }
}

TEST(one_queue_serves_both_sides) {
    PAIR(.queues = ONE_QUEUE);
    POST(fi_tsend(a->ep, NULL, 0, NULL, PEER, 0, ID(1)));
    EXPECT(a->tx, ID(1), SENT);
    pass(b, PEER, a);
}

TEST(either_queue_makes_progress_for_both) {
    FOR(uint64_t, side, FI_TRANSMIT, FI_RECV) {
        PAIR();
        neglect(&(side == FI_RECV ? b->rx : b->tx)->fid);
        void *in = blank(LONG);
        POST(receive_with(b->ep, in, LONG, TAG, NULL, 0));
        POST(send_with(a->ep, pattern(LONG, 1), LONG, TAG, ID(1), FI_DELIVERY_COMPLETE));
        EXPECT(a->tx, ID(1), SENT);
        EQUAL(fi_cq_read(b->tx, &(Entry){0}, 1), -FI_EAGAIN);
        EXPECT(b->rx, NULL, RECEIVED, .len = LONG, .tag = TAG);
    }
}

TEST(one_queue_serves_several_endpoints_and_starves_none) {
    enum { EACH = 50 };
    PAIR();
    Node *receivers[] = {b, open_sibling(b), open_sibling(b)};
    FOR(int, i, 0, 1, 2) {
        fi_addr_t address = i ? insert(a, name_of(receivers[i]->ep)) : PEER;
        for (int j = 0; j < EACH; j++) {
            POST(fi_recv(receivers[i]->ep, NULL, 0, NULL, ANY, ID(i)));
            POST(fi_sendmsg(a->ep, &(struct fi_msg){.addr = address}, FI_DELIVERY_COMPLETE));
            EXPECT(a->tx, NULL, FI_SEND | FI_MSG);
        }
    }
    int counts[3] = {0};
    for (int i = 0; i < 3 * EACH; i++) {
        Entry entry;
        EQUAL(fi_cq_read(b->rx, &entry, 1), 1);
        counts[(uintptr_t)entry.op_context]++;
        if (i == EACH / 2) CHECK(counts[0] && counts[1] && counts[2]);
    }
    CHECK(counts[0] == EACH && counts[1] == EACH);
    CLOSE(receivers[1]->ep);
    pass(a, 2, receivers[2]);
}
