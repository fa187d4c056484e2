// Null and out-of-range arguments, calls out of order, and what is not offered. Each gets an error and does no harm.
#include "harness.h"

#include <rdma/fi_collective.h>

#define INVALID(call) EQUAL(call, -FI_EINVAL)
#define NOT_IMPLEMENTED(call) EQUAL(call, -FI_ENOSYS)

TEST(opening_with_null) {
    a = NODE();
    void *object;
    INVALID(fi_domain(a->fabric, NULL, (void *)&object, NULL));
    INVALID(fi_domain(a->fabric, a->info, NULL, NULL));
    INVALID(fi_endpoint(a->domain, NULL, (void *)&object, NULL));
    INVALID(fi_endpoint(a->domain, a->info, NULL, NULL));
    INVALID(fi_scalable_ep(a->domain, NULL, (void *)&object, NULL));
    INVALID(fi_av_open(a->domain, NULL, (void *)&object, NULL));
    INVALID(fi_cq_open(a->domain, NULL, (void *)&object, NULL));
    INVALID(fi_cq_open(a->domain, &(struct fi_cq_attr){0}, NULL, NULL));
    INVALID(fi_cntr_open(a->domain, NULL, (void *)&object, NULL));
    INVALID(fi_eq_open(a->fabric, NULL, (void *)&object, NULL));
    INVALID(fi_mr_reg(a->domain, NULL, 8, FI_REMOTE_READ, 0, 1, 0, (void *)&object, NULL));
    INVALID(fi_mr_reg(a->domain, "", 1, FI_REMOTE_READ, 0, 1, 0, NULL, NULL));
    INVALID(fi_mr_regattr(a->domain, NULL, 0, (void *)&object));
    expose(a, "", 1, FI_REMOTE_READ, 1);
}

TEST(opening_with_bad_attributes) {
    a = NODE();
    void *object;
    INVALID(fi_av_open(a->domain, &(struct fi_av_attr){.type = 99}, (void *)&object, NULL));
    FOR(int, bits, -1, 65)
        INVALID(fi_av_open(a->domain, &(struct fi_av_attr){.rx_ctx_bits = bits}, (void *)&object, NULL));
    FOR(uint64_t, flags, FI_READ, FI_AV_USER_ID)
        INVALID(fi_av_open(a->domain, &(struct fi_av_attr){.flags = flags}, (void *)&object, NULL));
    INVALID(fi_cq_open(a->domain, &(struct fi_cq_attr){.format = 99}, (void *)&object, NULL));
    INVALID(fi_cntr_open(a->domain, &(struct fi_cntr_attr){.flags = 1}, (void *)&object, NULL));
    INVALID(fi_mr_reg(a->domain, "", 1, FI_REMOTE_READ, 1, 1, 0, (void *)&object, NULL));
    INVALID(fi_mr_regv(a->domain, split(blank(8), 8), PARTS, FI_REMOTE_READ, 0, 1, 0, (void *)&object, NULL));
    EQUAL(fi_mr_reg(a->domain, "", 1, FI_REMOTE_READ, 0, 1, FI_RMA_PMEM, (void *)&object, NULL), -FI_EBADFLAGS);
    a->info->ep_attr->type = FI_EP_MSG;
    INVALID(fi_endpoint(a->domain, a->info, (void *)&object, NULL));
    a->info->ep_attr->type = FI_EP_RDM, a->info->caps |= FI_FENCE;
    INVALID(fi_endpoint(a->domain, a->info, (void *)&object, NULL));
}

TEST(an_endpoint_is_bound_and_enabled_before_it_is_used) {
    a = open_domain((Options){0}), b = NODE();
    insert(a, name_of(b->ep));
    OPEN(a->ep, fi_endpoint(a->domain, a->info, &a->ep, NULL));
    EQUAL(fi_enable(a->ep), -FI_ENOAV);
    OK(fi_ep_bind(a->ep, &a->av->fid, 0));
    EQUAL(fi_enable(a->ep), -FI_ENOCQ);
    INVALID(fi_ep_bind(a->ep, NULL, 0));
    INVALID(fi_ep_bind(a->ep, &a->domain->fid, 0));
    EQUAL(fi_ep_bind(a->ep, &b->tx->fid, FI_TRANSMIT), -FI_EDOMAIN);
    EQUAL(fi_ep_bind(a->ep, &a->tx->fid, FI_TRANSMIT | FI_FENCE), -FI_EBADFLAGS);
    OK(fi_ep_bind(a->ep, &a->rx->fid, FI_RECV));
    // A binding that is refused is not half made.
    INVALID(fi_ep_bind(a->ep, &a->rx->fid, FI_TRANSMIT | FI_RECV));
    OK(fi_ep_bind(a->ep, &a->tx->fid, FI_TRANSMIT));
    EQUAL(fi_send(a->ep, NULL, 0, NULL, PEER, NULL), -FI_EOPBADSTATE);
    EQUAL(fi_inject(a->ep, NULL, 0, PEER), -FI_EOPBADSTATE);
    EQUAL(fi_recv(a->ep, NULL, 0, NULL, ANY, NULL), -FI_EOPBADSTATE);
    EQUAL(fi_read(a->ep, NULL, 0, NULL, PEER, 0, 0, NULL), -FI_EOPBADSTATE);
    OK(fi_enable(a->ep));
    pass(a, PEER, b);
}

TEST(transfers_with_null) {
    PAIR();
    uint64_t word;
    INVALID(fi_send(a->ep, NULL, 8, NULL, PEER, NULL));
    INVALID(fi_tinject(a->ep, NULL, 8, PEER, 0));
    INVALID(fi_recv(a->ep, NULL, 8, NULL, ANY, NULL));
    INVALID(fi_sendv(a->ep, NULL, NULL, 2, PEER, NULL));
    INVALID(fi_trecvv(a->ep, (struct iovec[]){{&word, 8}, {NULL, 8}}, NULL, 2, ANY, 0, 0, NULL));
    INVALID(fi_sendmsg(a->ep, NULL, 0));
    INVALID(fi_recvmsg(a->ep, NULL, 0));
    INVALID(fi_tsendmsg(a->ep, NULL, 0));
    INVALID(fi_trecvmsg(a->ep, NULL, FI_PEEK));
    INVALID(fi_read(a->ep, NULL, 8, NULL, PEER, 0, 0, NULL));
    INVALID(fi_writemsg(a->ep, NULL, 0));
    INVALID(fi_readmsg(a->ep, &(struct fi_msg_rma){.rma_iov_count = 1}, 0));
    INVALID(fi_atomic(a->ep, NULL, 1, NULL, PEER, 0, 0, FI_UINT64, FI_SUM, NULL));
    INVALID(fi_fetch_atomic(a->ep, &word, 1, NULL, NULL, NULL, PEER, 0, 0, FI_UINT64, FI_SUM, NULL));
    INVALID(fi_compare_atomic(a->ep, &word, 1, NULL, NULL, NULL, &word, NULL, PEER, 0, 0, FI_UINT64, FI_CSWAP, NULL));
    INVALID(fi_atomicmsg(a->ep, NULL, 0));
    warm_up();
    EXPECT_NOTHING(a->tx);
}

TEST(transfers_out_of_range) {
    PAIR(.more_caps = FI_DIRECTED_RECV);
    FOR(fi_addr_t, nobody, 1, 1ul << 32, 1ul << 63, FI_ADDR_NOTAVAIL) {
        INVALID(fi_send(a->ep, NULL, 0, NULL, nobody, NULL));
        INVALID(fi_inject_write(a->ep, NULL, 0, nobody, 0, 0));
        INVALID(fi_av_remove(a->av, &nobody, 1, 0));
        if (nobody != ANY) INVALID(fi_recv(a->ep, NULL, 0, NULL, nobody, NULL));
    }
    size_t most = a->info->ep_attr->max_msg_size;
    EQUAL(fi_send(a->ep, "", most + 1, NULL, PEER, NULL), -FI_EMSGSIZE);
    struct fi_rma_iov remote[] = {{0, 4, 1}, {4, 4, 1}};
    FOR(size_t, count, 0, 1, 2)
        INVALID(fi_writemsg(a->ep, &(struct fi_msg_rma){split(blank(8), 8), NULL, PARTS, PEER, remote, count}, 0));
    warm_up();
}

TEST(other_calls_with_null) {
    a = NODE(.wait = FI_WAIT_FD);
    INVALID(fi_getname(&a->ep->fid, blank(NAME_ROOM), NULL));
    INVALID(fi_av_insert(a->av, NULL, 1, NULL, 0, NULL));
    INVALID(fi_av_insertsvc(a->av, NULL, NULL, NULL, 0, NULL));
    INVALID(fi_av_remove(a->av, NULL, 1, 0));
    CHECK(!fi_av_straddr(a->av, NULL, blank(8), &(size_t){8}));
    INVALID(fi_cq_read(a->tx, NULL, 1));
    INVALID(fi_cq_readerr(a->tx, NULL, 0));
    INVALID(fi_control(&a->tx->fid, FI_GETWAIT, NULL));
    INVALID(fi_control(&a->ep->fid, FI_GETOPSFLAG, NULL));
    INVALID(fi_setopt(&a->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, NULL, 8));
    INVALID(fi_trywait(a->fabric, NULL, 1));
    INVALID(fi_trywait(a->fabric, (struct fid *[]){&a->ep->fid}, 1));
    INVALID(fi_atomicvalid(a->ep, FI_INT8, FI_SUM, NULL));
}

TEST(what_is_not_offered_says_so) {
    a = NODE();
    void *object;
    NOT_IMPLEMENTED(fi_passive_ep(a->fabric, a->info, (void *)&object, NULL));
    NOT_IMPLEMENTED(fi_wait_open(a->fabric, &(struct fi_wait_attr){0}, (void *)&object));
    NOT_IMPLEMENTED(fi_poll_open(a->domain, &(struct fi_poll_attr){0}, (void *)&object));
    NOT_IMPLEMENTED(fi_stx_context(a->domain, NULL, (void *)&object, NULL));
    NOT_IMPLEMENTED(fi_srx_context(a->domain, NULL, (void *)&object, NULL));
    NOT_IMPLEMENTED(fi_av_open(a->domain, &(struct fi_av_attr){.name = "shared"}, (void *)&object, NULL));
    NOT_IMPLEMENTED(fi_av_insertsym(a->av, "127.0.0.1", 1, "5000", 1, NULL, 0, NULL));
    NOT_IMPLEMENTED(fi_cq_open(a->domain, &(struct fi_cq_attr){.wait_obj = FI_WAIT_SET}, (void *)&object, NULL));
    NOT_IMPLEMENTED(fi_connect(a->ep, NULL, NULL, 0));
    NOT_IMPLEMENTED(fi_setname(&a->ep->fid, NULL, 0));
    NOT_IMPLEMENTED(fi_join(a->ep, NULL, 0, (void *)&object, NULL));
    NOT_IMPLEMENTED(fi_open_ops(&a->domain->fid, "none", 0, &object, NULL));
    NOT_IMPLEMENTED(fi_control(&a->av->fid, 999, NULL));
}

TEST(a_collective_is_refused) {
    PAIR();
    EQUAL(fi_barrier(a->ep, PEER, NULL), -FI_ENOSYS);
}

TEST(an_endpoint_cannot_ask_for_more_than_its_domain_has) {
    Node *node = open_domain((Options){.threading = FI_THREAD_DOMAIN});
    node->info->domain_attr->threading = FI_THREAD_SAFE;
    EQUAL(fi_endpoint(node->domain, node->info, &(struct fid_ep *){0}, NULL), -FI_EINVAL);
}
