// fi_eq(3).
#include "harness.h"

TEST(the_programs_events_come_back_in_order) {
    struct fid_eq *events = open_events(open_domain((Options){0}), FI_WRITE);
    uint32_t kind;
    char *in = blank(100);
    EQUAL(fi_eq_read(events, &kind, in, 100, 0), -FI_EAGAIN);
    FOR(int, size, 24, 100) EQUAL(fi_eq_write(events, size, pattern(size, size), size, 0), size);
    EQUAL(fi_eq_readerr(events, &(struct fi_eq_err_entry){0}, 0), -FI_EAGAIN);
    FOR(int, size, 24, 100) FOR(uint64_t, flags, FI_PEEK, 0) {
        EQUAL(fi_eq_read(events, &kind, blank(size - 1), size - 1, flags), -FI_ETOOSMALL);
        EQUAL(fi_eq_read(events, &kind, in = blank(100), 100, flags), size);
        CHECK(kind == (uint32_t)size && holds(in, size, size));
    }
    EQUAL(fi_eq_read(events, &kind, in, 100, 0), -FI_EAGAIN);
}

TEST(only_a_queue_opened_for_it_can_be_written) {
    EQUAL(fi_eq_write(open_events(open_domain((Options){0}), 0), FI_NOTIFY, "", 1, 0), -FI_EINVAL);
}

TEST(registrations_are_announced_if_the_domain_asks) {
    FOR(uint64_t, flags, 0, FI_REG_MR) {
        a = PREPARED();
        struct fid_eq *events = open_events(a, 0);
        OK(fi_domain_bind(a->domain, &events->fid, flags));
        OK(fi_ep_bind(a->ep, &events->fid, 0));
        struct fid_mr *region;
        OPEN(region, fi_mr_reg(a->domain, "", 1, FI_REMOTE_READ, 0, 1, 0, &region, ID(1)));
        uint32_t kind;
        struct fi_eq_entry entry;
        EQUAL(fi_eq_read(events, &kind, &entry, sizeof entry, 0), flags ? (ssize_t)sizeof entry : -FI_EAGAIN);
        CHECK(!flags || (kind == FI_MR_COMPLETE && entry.fid == &region->fid && entry.context == ID(1)));
    }
}
