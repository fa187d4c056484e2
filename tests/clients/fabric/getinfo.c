// fi_getinfo(3): what is offered for which hints, and at which interfaces.
#include "harness.h"

// The offers for the default hints, after the statement has changed them.
#define OFFERS_IF(statement)                             \
    ({                                                   \
        struct fi_info *hints = hints_for((Options){0}); \
        statement;                                       \
        offers(API, NULL, NULL, 0, hints);               \
    })
#define REFUSED(statement) CHECK(!OFFERS_IF(statement))
#define GRANTED(field, value) EQUAL(GIVEN(OFFERS_IF(hints->field = (value)))->field, value)
#define GIVEN(info) ({ struct fi_info *given = (info); CHECK(given); given; })

#define TRANSFERS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)
#define WAYS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | REMOTE_ACCESS)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)

static uint64_t caps_for(uint64_t caps) { return GIVEN(OFFERS_IF(hints->caps = caps))->caps; }

TEST(every_offer_can_be_opened_and_asked_for_again) {
    int types = 0;
    for (struct fi_info *info = offers(API, NULL, NULL, 0, NULL); info; info = info->next) {
        OK(strcmp(info->fabric_attr->prov_name, "flitwire"));
        CHECK(info->mode == 0 && info->domain_attr->resource_mgmt == FI_RM_ENABLED);
        CHECK(!((info->tx_attr->caps | info->rx_attr->caps | info->domain_attr->caps) & ~info->caps));
        CHECK(info->tx_attr->inject_size <= info->ep_attr->max_msg_size);
        types |= 1 << info->ep_attr->type;
        struct fi_info *again = GIVEN(offers(API, NULL, NULL, 0, fi_dupinfo(info)));
        CHECK(!again->next && again->caps == info->caps);
        Node node = {.info = info, .options.queues = NO_QUEUE};
        OPEN(node.fabric, fi_fabric(info->fabric_attr, &node.fabric, NULL));
        OPEN(node.domain, fi_domain(node.fabric, info, &node.domain, NULL));
        OPEN(node.ep, fi_endpoint(node.domain, info, &node.ep, NULL));
    }
    EQUAL(types, 1 << FI_EP_RDM | 1 << FI_EP_DGRAM);
}

TEST(primary_capabilities_are_only_those_asked_for) {
    uint64_t primary = TRANSFERS | WAYS | FI_DIRECTED_RECV | FI_NAMED_RX_CTX;
    EQUAL(caps_for(FI_MSG) & primary, FI_MSG | FI_SEND | FI_RECV);
    EQUAL(caps_for(FI_ATOMIC) & primary, FI_ATOMIC | FI_READ | FI_WRITE | REMOTE_ACCESS);
    FOR(uint64_t, caps, FI_TAGGED | FI_SEND, FI_RMA | FI_REMOTE_READ, FI_MSG | FI_RECV | FI_DIRECTED_RECV, primary)
        EQUAL(caps_for(caps) & primary, caps);
    FOR(uint64_t, caps, FI_MULTI_RECV, FI_SOURCE, FI_SOURCE | FI_SOURCE_ERR, FI_RMA_EVENT)
        EQUAL(caps_for(TRANSFERS | caps) & caps, caps);
    // It would turn messages into errors.
    CHECK(!((caps_for(0) | caps_for(FI_MSG | FI_SOURCE)) & FI_SOURCE_ERR));
}

TEST(what_does_not_work_is_not_offered) {
    FOR(uint64_t, caps, FI_FENCE, FI_TRIGGER, FI_MULTICAST, FI_COLLECTIVE, FI_HMEM, FI_SHARED_AV, FI_RMA_PMEM,
        FI_VARIABLE_MSG, FI_SOURCE_ERR) {
        REFUSED(hints->caps |= caps);
        CHECK(!(caps_for(0) & caps));
    }
    FOR(enum fi_ep_type, type, FI_EP_MSG, FI_EP_DGRAM, FI_EP_SOCK_STREAM) REFUSED(hints->ep_attr->type = type);
    FOR(uint32_t, format, FI_SOCKADDR, FI_SOCKADDR_IN, FI_ADDR_STR) REFUSED(hints->addr_format = format);
    REFUSED(hints->caps = FI_MSG | FI_READ);
    REFUSED(hints->caps = FI_MSG; hints->tx_attr->caps = FI_FENCE);
    REFUSED(hints->ep_attr->protocol = FI_PROTO_UDP);
    REFUSED(hints->ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT);
    REFUSED(hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT);
    REFUSED(hints->tx_attr->op_flags = FI_COMMIT_COMPLETE);
    REFUSED(hints->tx_attr->msg_order = FI_ORDER_SAW);
    REFUSED(hints->rx_attr->comp_order = FI_ORDER_STRICT);
    REFUSED(hints->domain_attr->threading = 99);
    REFUSED(hints->domain_attr->data_progress = 99);
    REFUSED(hints->domain_attr->control_progress = 99);
    REFUSED(hints->domain_attr->name = strdup("none"));
    REFUSED(hints->fabric_attr->name = strdup("none"));
    REFUSED(hints->caps = FI_MSG; hints->ep_attr->type = FI_EP_DGRAM; hints->tx_attr->msg_order = FI_ORDER_SAS);
}

TEST(each_limit_can_be_asked_for_and_no_more) {
    struct fi_info *most = GIVEN(OFFERS_IF());
#define LIMIT(field)                            \
    GRANTED(field, most->field);                \
    REFUSED(hints->field = most->field + 1)
    LIMIT(ep_attr->max_msg_size);
    LIMIT(tx_attr->inject_size);
    LIMIT(tx_attr->size);
    LIMIT(tx_attr->rma_iov_limit);
    LIMIT(rx_attr->size);
    LIMIT(domain_attr->cq_data_size);
    LIMIT(domain_attr->mr_iov_limit);
    LIMIT(domain_attr->max_ep_tx_ctx);
    LIMIT(domain_attr->max_ep_rx_ctx);
    LIMIT(domain_attr->max_ep_stx_ctx);
    // Fewer are offered unless they are asked for.
    most->tx_attr->iov_limit = most->rx_attr->iov_limit = MOST_PARTS;
    LIMIT(tx_attr->iov_limit);
    LIMIT(rx_attr->iov_limit);
}

TEST(choices_are_honoured) {
    FOR(enum fi_threading, threading, FI_THREAD_SAFE, FI_THREAD_DOMAIN, FI_THREAD_COMPLETION, FI_THREAD_ENDPOINT)
        GRANTED(domain_attr->threading, threading);
    FOR(enum fi_progress, model, FI_PROGRESS_AUTO, FI_PROGRESS_MANUAL) GRANTED(domain_attr->data_progress, model);
    FOR(enum fi_av_type, type, FI_AV_MAP, FI_AV_TABLE) GRANTED(domain_attr->av_type, type);
    GRANTED(domain_attr->resource_mgmt, FI_RM_ENABLED);
    GRANTED(ep_attr->mem_tag_format, 0x00ffff00ffffffff);
    GRANTED(tx_attr->op_flags, FI_COMPLETION | FI_DELIVERY_COMPLETE);
    GRANTED(rx_attr->op_flags, FI_COMPLETION | FI_MULTI_RECV);
    EQUAL(GIVEN(OFFERS_IF(hints->mode = ~0ul))->mode, 0);
    EQUAL(GIVEN(OFFERS_IF())->domain_attr->mr_mode, 0);
}

TEST(an_open_domain_is_offered_only_as_it_is) {
    Node *node = open_domain((Options){.threading = FI_THREAD_DOMAIN});
    CHECK(GIVEN(OFFERS_IF(hints->domain_attr->domain = node->domain))->domain_attr->domain == node->domain);
    CHECK(GIVEN(OFFERS_IF(hints->fabric_attr->fabric = node->fabric))->fabric_attr->fabric == node->fabric);
    REFUSED(hints->domain_attr->domain = node->domain; hints->domain_attr->threading = FI_THREAD_SAFE);
}

TEST(a_program_of_an_early_release_works) {
    PAIR(.api = FI_VERSION(1, 4));
    CHECK(a->info->domain_attr->mr_mode == FI_MR_BASIC || a->info->domain_attr->mr_mode == FI_MR_SCALABLE);
    warm_up();
}

TEST(reach_follows_the_devices) {
    setenv("FI_FLITWIRE_DEVICES", "shm", true);
    FOR(uint64_t, asked, 0, FI_LOCAL_COMM, REACH) EQUAL(caps_for(FI_MSG | asked) & REACH, FI_LOCAL_COMM);
    REFUSED(hints->caps |= FI_REMOTE_COMM);
    FOR(int, has_shm, false, true) {
        setenv("FI_FLITWIRE_DEVICES", has_shm ? "shm,udp" : "udp", true);
        FOR(uint64_t, asked, 0, FI_LOCAL_COMM, FI_REMOTE_COMM, REACH)
            EQUAL(caps_for(FI_MSG | asked) & REACH, asked ?: REACH);
        PAIR(.more_caps = FI_LOCAL_COMM);
        warm_up();
    }
}

// `one`, `two` and loopback are usable, `idle` is down, `bare` has no address.
static void make_interfaces(void) {
    use_own_network();
    OK(system("ip link add one type veth peer name two && ip link add idle type veth peer name bare &&"
              "ip address add 10.0.1.1/24 dev one && ip address add 10.0.1.2/24 dev one &&"
              "ip address add 10.0.2.1/24 dev two && ip address add 10.0.3.1/24 dev idle &&"
              "for link in one two bare; do ip link set $link up; done"));
    unsetenv("FI_FLITWIRE_BIND");
    if (uses("shm")) setenv("FI_FLITWIRE_DEVICES", "shm,udp", true);
}

// The names of the domains, each followed by a space.
static char *domains(struct fi_info *list) {
    char *names = strcpy(blank(NAME_ROOM), "");
    for (; list; list = list->next) strcat(strcat(names, list->domain_attr->name), " ");
    return names;
}

static struct fi_info *offers_at(const char *node, const char *service, uint64_t flags) {
    return offers(API, node, service, flags, hints_for((Options){0}));
}

#define DOMAINS_ARE(list, names)                                    \
    ({                                                              \
        char *found = domains(list);                                \
        if (strcmp(found, names)) fail(HERE, "offered: %s", found); \
    })

TEST(every_usable_interface_is_offered_with_loopback_last) {
    make_interfaces();
    UNTIL(strlen(domains(OFFERS_IF())) == strlen("one two lo ") || (usleep(50000), false));
    char *names = domains(OFFERS_IF());
    CHECK(!strcmp(names, "one two lo ") || !strcmp(names, "two one lo "));
    DOMAINS_ARE(OFFERS_IF(hints->domain_attr->name = strdup("two")), "two ");
}

TEST(a_node_picks_the_interface) {
    make_interfaces();
    DOMAINS_ARE(offers_at("10.0.1.2", NULL, FI_SOURCE), "one ");
    DOMAINS_ARE(offers_at("10.0.2.1", "0", FI_SOURCE | FI_NUMERICHOST), "two ");
    DOMAINS_ARE(offers_at("two", NULL, FI_SOURCE), "two ");
    DOMAINS_ARE(offers_at("127.0.0.1", NULL, FI_SOURCE), "lo ");
    DOMAINS_ARE(offers_at("10.0.2.99", NULL, 0), "two ");
    DOMAINS_ARE(offers_at("10.0.2.99", NULL, FI_SOURCE), "");
    DOMAINS_ARE(offers_at("10.0.3.1", NULL, FI_SOURCE), "");
    DOMAINS_ARE(offers_at("10.0.1.1", "65536", FI_SOURCE), "");
    setenv("FI_FLITWIRE_BIND", " two ", true);
    DOMAINS_ARE(OFFERS_IF(), "two ");
    DOMAINS_ARE(offers_at("10.0.1.1", NULL, FI_SOURCE), "one ");
}

TEST(an_endpoint_is_at_its_source_node_and_service) {
    make_interfaces();
    struct fi_info *hints = fi_dupinfo(GIVEN(offers_at("10.0.1.2", "5000", FI_SOURCE)));
    DOMAINS_ARE(offers(API, NULL, NULL, 0, fi_dupinfo(hints)), "one ");
    // With FI_SOURCE, the source address in the hints is ignored.
    Node *node = open_domain((Options){0});
    node->info = GIVEN(offers(API, "10.0.1.1", "5001", FI_SOURCE, hints));
    OPEN(node->domain, fi_domain(node->fabric, node->info, &node->domain, NULL));
    OPEN(node->ep, fi_endpoint(node->domain, node->info, &node->ep, NULL));
    OK(system("ss -Hltun | grep -q 10.0.1.1:5001"));
    struct fid_ep *second;
    EQUAL(fi_endpoint(node->domain, node->info, &second, NULL), -FI_EADDRINUSE);
}
