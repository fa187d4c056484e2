// fi_rma(3) and fi_mr(3): every form of read and write, and the regions that they reach.
#include "harness.h"

enum { KEY = 7, OFFSET = 3 };
#define WROTE (FI_RMA | FI_WRITE)
#define HAS_READ (FI_RMA | FI_READ)

typedef enum { PLAIN, VECTOR, DESCRIBED, INJECT, WITH_DATA, DESCRIBED_WITH_DATA, INJECT_WITH_DATA } Form;

static ssize_t access_as(uint64_t way, Form form, void *bytes, size_t size) {
    struct iovec *parts = split(bytes, size);
    struct fi_msg_rma message = {parts, NULL, PARTS, PEER, &(struct fi_rma_iov){OFFSET, size, KEY}, 1, ID(1), DATA};
    bool reads = way == FI_READ;
    switch (form) {
    case PLAIN:
        return reads ? fi_read(a->ep, bytes, size, NULL, PEER, OFFSET, KEY, ID(1))
                     : fi_write(a->ep, bytes, size, NULL, PEER, OFFSET, KEY, ID(1));
    case VECTOR: return (reads ? fi_readv : fi_writev)(a->ep, parts, NULL, PARTS, PEER, OFFSET, KEY, ID(1));
    case DESCRIBED: return (reads ? fi_readmsg : fi_writemsg)(a->ep, &message, 0);
    case INJECT: return fi_inject_write(a->ep, bytes, size, PEER, OFFSET, KEY);
    case WITH_DATA: return fi_writedata(a->ep, bytes, size, NULL, DATA, PEER, OFFSET, KEY, ID(1));
    case DESCRIBED_WITH_DATA: return fi_writemsg(a->ep, &message, FI_REMOTE_CQ_DATA);
    default: return fi_inject_writedata(a->ep, bytes, size, DATA, PEER, OFFSET, KEY);
    }
}

TEST(every_form_of_write) {
    PAIR(.more_caps = FI_SOURCE);
    struct fid_cntr *written = count(a, FI_WRITE);
    uint64_t total = 0;
    FOR(size_t, size, SIZES)
    FOR(Form, form, PLAIN, VECTOR, DESCRIBED, INJECT, WITH_DATA, DESCRIBED_WITH_DATA, INJECT_WITH_DATA) {
        bool injects = form == INJECT || form == INJECT_WITH_DATA;
        if (injects && size > a->info->tx_attr->inject_size) continue;
        void *target = blank(OFFSET + size), *out = pattern(size, form);
        struct fid_mr *region = expose(b, target, OFFSET + size, FI_REMOTE_WRITE, KEY);
        POST(access_as(FI_WRITE, form, out, size));
        if (injects) memset(out, 0, size);
        if (form >= WITH_DATA) {
            EQUAL(EXPECT(b->rx, NULL, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, .len = size, .data = DATA), PEER);
            CHECK(holds(target + OFFSET, size, form));
        }
        if (!injects) EXPECT(a->tx, ID(1), WROTE);
        total++;
        UNTIL(fi_cntr_read(written) == total && holds(target + OFFSET, size, form));
        CHECK(is_blank(target, OFFSET));
        CLOSE(region);
    }
    EXPECT_NOTHING(a->tx);
    EXPECT_NOTHING(b->rx);
}

TEST(every_form_of_read) {
    PAIR();
    expose(b, pattern(LONG, 1) - OFFSET, OFFSET + LONG, FI_REMOTE_READ, KEY);
    FOR(size_t, size, SIZES) FOR(Form, form, PLAIN, VECTOR, DESCRIBED) {
        void *in = blank(size);
        POST(access_as(FI_READ, form, in, size));
        EXPECT(a->tx, ID(1), HAS_READ);
        CHECK(holds(in, size, 1));
    }
    EXPECT_NOTHING(b->rx);
}

TEST(a_write_follows_its_flags) {
    PAIR(.selective = FI_TRANSMIT | FI_RECV);
    size_t size = a->info->tx_attr->inject_size;
    void *target = blank(size + 1);
    expose(b, target, size + 1, REMOTE_ACCESS, KEY);
    FOR(uint64_t, level, FI_INJECT_COMPLETE, FI_TRANSMIT_COMPLETE, FI_DELIVERY_COMPLETE) {
        void *out = pattern(size, level >> 26);
        POST(write_with(a->ep, out, size, KEY, ID(1), FI_MORE | FI_INJECT | level));
        POST(write_with(a->ep, out, size, KEY, ID(2), FI_COMPLETION | FI_INJECT | level));
        memset(out, 0, size);
        EXPECT(a->tx, ID(2), WROTE);
        UNTIL(holds(target, size, level >> 26));
    }
    EQUAL(write_with(a->ep, target, size + 1, KEY, NULL, FI_INJECT), -FI_EMSGSIZE);
    EQUAL(fi_inject_write(a->ep, target, size + 1, PEER, 0, KEY), -FI_EMSGSIZE);
    // It has no operation at the target, which could ask for a completion.
    POST(write_with(a->ep, NULL, 0, KEY, NULL, FI_REMOTE_CQ_DATA));
    EXPECT(b->rx, NULL, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, .data = DATA);
}

TEST(accesses_keep_the_order_that_is_claimed) {
    PAIR(.order = FI_ORDER_RAW | FI_ORDER_WAW | FI_ORDER_WAR);
    size_t short_read = a->info->ep_attr->max_order_war_size;
    CHECK(a->info->ep_attr->max_order_raw_size >= LONG && a->info->ep_attr->max_order_waw_size >= LONG);
    CHECK(short_read >= 8 && short_read < LONG);
    void *before = blank(short_read), *after = blank(LONG), *wanted = memset(pattern(LONG, 2), 0, 8);
    expose(b, pattern(LONG, 1), LONG, REMOTE_ACCESS, KEY);
    POST(fi_read(a->ep, before, short_read, NULL, PEER, 0, KEY, NULL));
    POST(fi_write(a->ep, pattern(LONG, 2), LONG, NULL, PEER, 0, KEY, NULL));
    POST(fi_inject_write(a->ep, wanted, 8, PEER, 0, KEY));
    POST(fi_read(a->ep, after, LONG, NULL, PEER, 0, KEY, NULL));
    FOR(uint64_t, flags, HAS_READ, WROTE, HAS_READ) EXPECT(a->tx, NULL, flags);
    CHECK(holds(before, short_read, 1) && !memcmp(after, wanted, LONG));
}

static void expect_to_read(fi_addr_t owner, uint64_t offset, uint64_t key, int seed) {
    void *in = blank(8);
    POST(fi_read(a->ep, in, 8, NULL, owner, offset, key, in));
    EXPECT(a->tx, in, HAS_READ);
    CHECK(holds(in, 8, seed));
}

static void expect_denial(uint64_t way, uint64_t offset, size_t size, uint64_t key, int number) {
    void *bytes = blank(size);
    POST(way == FI_READ ? fi_read(a->ep, bytes, size, NULL, PEER, offset, key, bytes)
                        : fi_write(a->ep, bytes, size, NULL, PEER, offset, key, bytes));
    EXPECT_ERROR(a->tx, bytes, FI_RMA | way, number);
    CHECK(is_blank(bytes, size));
}

TEST(the_program_chooses_keys) {
    FOR(int, mode, 0, FI_MR_SCALABLE) {
        PAIR(.mr_mode = mode);
        FOR(uint64_t, key, 0, 1, 1ul << 63, ~1ul)
            EQUAL(fi_mr_key(expose(b, pattern(8, key % 9), 8, FI_REMOTE_READ, key)), key);
        FOR(uint64_t, key, 0, 1, 1ul << 63, ~1ul) expect_to_read(PEER, 0, key, key % 9);
        struct fid_mr *region;
        EQUAL(fi_mr_reg(b->domain, "", 1, FI_REMOTE_READ, 0, 1, 0, &region, NULL), -FI_ENOKEY);
        EQUAL(fi_mr_reg(b->domain, "", 1, FI_REMOTE_READ, 0, FI_KEY_NOTAVAIL, 0, &region, NULL), -FI_EKEYREJECTED);
    }
}

TEST(the_provider_chooses_keys) {
    FOR(int, mode, FI_MR_BASIC, FI_MR_PROV_KEY, FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_LOCAL) {
        PAIR(.mr_mode = mode);
        int granted = b->info->domain_attr->mr_mode;
        CHECK(!(granted & ~mode) && granted & (FI_MR_BASIC | FI_MR_PROV_KEY));
        FOR(int, seed, 1, 2) {
            void *bytes = pattern(8, seed);
            uint64_t key = fi_mr_key(expose(b, bytes, 8, FI_REMOTE_READ, KEY));
            expect_to_read(PEER, granted & (FI_MR_BASIC | FI_MR_VIRT_ADDR) ? (uintptr_t)bytes : 0, key, seed);
            if (mode == FI_MR_BASIC) expect_denial(FI_READ, 0, 8, key, FI_EACCES);
        }
    }
}

TEST(a_region_is_for_every_endpoint_of_its_domain_whenever_it_opens) {
    Node *owner = open_domain((Options){0});
    expose(owner, pattern(8, 1), 8, FI_REMOTE_READ, 1);
    add_endpoint(owner);
    pair(PREPARED(), owner);
    expose(b, pattern(8, 2), 8, FI_REMOTE_READ, 2);
    fi_addr_t sibling = insert(a, name_of(open_sibling(b)->ep));
    FOR(fi_addr_t, peer, PEER, sibling) FOR(int, key, 1, 2) expect_to_read(peer, 0, key, key);
    CLOSE(b->ep);
    expect_to_read(sibling, 0, 1, 1);
}

TEST(each_way_to_register) {
    PAIR();
    struct fid_mr *vector, *described;
    OPEN(vector, fi_mr_regv(b->domain, &(struct iovec){pattern(8, 1), 8}, 1, FI_REMOTE_READ, 0, 1, 0, &vector, ID(1)));
    struct fi_mr_attr attributes = {&(struct iovec){pattern(8, 2), 8}, 1, FI_REMOTE_READ, 0, 2, .context = ID(2)};
    OPEN(described, fi_mr_regattr(b->domain, &attributes, 0, &described));
    CHECK(vector->fid.context == ID(1) && described->fid.context == ID(2));
    OK(fi_mr_bind(vector, &b->ep->fid, 0));
    OK(fi_mr_enable(vector));
    expect_to_read(PEER, 0, 1, 1);

    uint8_t raw[NAME_ROOM];
    uint64_t base, key;
    size_t size = 0;
    EQUAL(fi_mr_raw_attr(described, &base, raw, &size, 0), -FI_ETOOSMALL);
    EQUAL(size, b->info->domain_attr->mr_key_size);
    OK(fi_mr_raw_attr(described, &base, raw, &size, 0));
    OK(fi_mr_map_raw(a->domain, base, raw, size, &key, 0));
    expect_to_read(PEER, base, key, 2);
    OK(fi_mr_unmap_key(a->domain, key));
}

TEST(a_closed_region_is_refused_and_its_key_is_free) {
    PAIR();
    FOR(int, seed, 1, 2) {
        struct fid_mr *region = expose(b, pattern(8, seed), 8, REMOTE_ACCESS, KEY);
        expect_to_read(PEER, 0, KEY, seed);
        CLOSE(region);
    }
    FOR(uint64_t, way, FI_READ, FI_WRITE) expect_denial(way, 0, 8, KEY, FI_EKEYREJECTED);
}

TEST(a_region_closed_in_the_middle_of_a_write_is_left_alone) {
    enum { SIZE = 16 << 20 };
    PAIR();
    char *target = blank(SIZE);
    struct fid_mr *region = expose(b, target, SIZE, REMOTE_ACCESS, KEY);
    POST(fi_write(a->ep, memset(blank(SIZE), 0, SIZE), SIZE, NULL, PEER, 0, KEY, ID(1)));
    UNTIL(!is_blank(target, 1));
    CLOSE(region);
    memcpy(target, blank(SIZE), SIZE);
    CHECK(RETRIED(fi_cq_read(a->tx, &(Entry){0}, 1)) != 0);
    CHECK(is_blank(target, SIZE));
}

TEST(rights_and_ranges_are_checked) {
    PAIR();
    void *bytes = pattern(LONG, 1);
    FOR(uint64_t, access, FI_REMOTE_READ, FI_REMOTE_WRITE, REMOTE_ACCESS, FI_READ | FI_WRITE)
        expose(b, bytes, LONG, access, access);
    FOR(size_t, size, 8, LONG) {
        expect_denial(FI_WRITE, 0, size, FI_REMOTE_READ, FI_EACCES);
        expect_denial(FI_READ, 0, size, FI_REMOTE_WRITE, FI_EACCES);
        FOR(uint64_t, way, FI_READ, FI_WRITE) {
            expect_denial(way, 0, size, FI_READ | FI_WRITE, FI_EKEYREJECTED);
            FOR(uint64_t, offset, LONG - size + 1, LONG, 1ul << 40, -4ul)
                expect_denial(way, offset, size, REMOTE_ACCESS, FI_EACCES);
        }
    }
    POST(fi_inject_writedata(a->ep, "", 1, DATA, PEER, 0, FI_REMOTE_READ));
    EXPECT_ERROR(a->tx, NULL, WROTE, FI_EACCES);
    EXPECT_NOTHING(b->rx);
    CHECK(holds(bytes, LONG, 1));
    expect_to_read(PEER, 0, FI_REMOTE_READ, 1);
}

TEST(an_endpoint_serves_only_what_its_capabilities_allow) {
    FOR(uint64_t, caps, FI_MSG, FI_RMA | FI_READ | FI_WRITE, FI_RMA | FI_REMOTE_READ) {
        pair(PREPARED(), PREPARED(.caps = caps));
        expose(b, pattern(8, 1), 8, REMOTE_ACCESS, KEY);
        expect_denial(FI_WRITE, 0, 8, KEY, caps & FI_REMOTE_READ ? FI_EACCES : FI_EKEYREJECTED);
    }
    expect_to_read(PEER, 0, KEY, 1);
}

TEST(a_region_that_cannot_be_served_is_refused) {
    setenv("FI_FLITWIRE_MAX_OPERATIONS", "64", true);
    PAIR();
    size_t most = b->info->domain_attr->mr_cnt;
    CHECK(most <= 64);
    for (size_t key = 0; key < most; key++) expose(b, pattern(8, key), 8, FI_REMOTE_READ, key);
    expect_to_read(PEER, 0, most - 1, most - 1);
    struct fid_mr *region;
    EQUAL(fi_mr_reg(b->domain, "", 1, FI_REMOTE_READ, 0, most, 0, &region, NULL), -FI_ENOSPC);
}
