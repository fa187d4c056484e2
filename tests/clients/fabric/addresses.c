// fi_av(3), fi_getname, and the sources of completions.
#include "harness.h"

TEST(a_name_has_its_exact_length) {
    a = NODE();
    Name name = name_of(a->ep);
    CHECK(name.length > 0 && name.length <= FI_NAME_MAX);
    FOR(size_t, room, 0, 1, name.length - 1, name.length, name.length + 1) {
        size_t length = room, copied = room < name.length ? room : name.length;
        char *bytes = blank(name.length);
        EQUAL(fi_getname(&a->ep->fid, room ? bytes : NULL, &length), room < name.length ? -FI_ETOOSMALL : 0);
        CHECK(length == name.length && !memcmp(bytes, name.bytes, copied) && is_blank(bytes + copied, 1));
    }
}

// The nodes' names, end to end.
static char *names_of(Node **nodes, size_t count) {
    size_t length = name_of(nodes[0]->ep).length;
    char *names = blank(count * length);
    for (size_t i = 0; i < count; i++) memcpy(names + i * length, name_of(nodes[i]->ep).bytes, length);
    return names;
}

TEST(a_table_and_a_map_reach_each_peer) {
    Node *peers[] = {NODE(), NODE(), NODE()};
    FOR(enum fi_av_type, type, FI_AV_TABLE, FI_AV_MAP) {
        a = NODE(.av_type = type);
        fi_addr_t addresses[3] = {0, 1, 2};
        EQUAL(fi_av_insert(a->av, names_of(peers, 2), 2, type == FI_AV_MAP ? addresses : NULL, FI_MORE, NULL), 2);
        EQUAL(fi_av_insert(a->av, NULL, 0, NULL, 0, NULL), 0);
        addresses[2] = insert(a, name_of(peers[2]->ep));
        CHECK(type == FI_AV_MAP || addresses[2] == 2);
        FOR(int, i, 2, 0, 1) pass(a, addresses[i], peers[i]);
    }
    struct fi_av_attr unspecified = {0};
    OPEN(a->av, fi_av_open(a->domain, &unspecified, &a->av, NULL));
    CHECK(unspecified.type == FI_AV_TABLE || unspecified.type == FI_AV_MAP);
}

TEST(a_removed_index_goes_to_the_next_peer_and_the_old_one_can_come_back) {
    PAIR(.more_caps = FI_SOURCE | FI_DIRECTED_RECV);
    Node *third = NODE();
    insert(third, name_of(a->ep));
    warm_up();
    OK(fi_av_remove(a->av, &(fi_addr_t){PEER}, 1, 0));
    EQUAL(fi_tinject(a->ep, NULL, 0, PEER, 0), -FI_EINVAL);
    EQUAL(fi_av_remove(a->av, &(fi_addr_t){PEER}, 1, 0), -FI_EINVAL);
    EQUAL(fi_av_lookup(a->av, PEER, blank(NAME_ROOM), &(size_t){NAME_ROOM}), -FI_EINVAL);
    EQUAL(pass(b, PEER, a), FI_ADDR_NOTAVAIL);

    EQUAL(insert(a, name_of(third->ep)), 0);
    EQUAL(insert(a, name_of(b->ep)), 1);
    pass(a, 0, third), pass(a, 1, b);
    EQUAL(pass(third, PEER, a), 0);
    EQUAL(pass(b, PEER, a), 1);
}

TEST(a_peer_can_be_removed_and_inserted_again_and_again) {
    setenv("FI_FLITWIRE_MAX_PEERS", "4", true);
    PAIR();
    for (int i = 0; i < 50; i++) {
        warm_up();
        OK(fi_av_remove((i % 2 ? a : b)->av, &(fi_addr_t){PEER}, 1, 0));
        if (i % 3) progress();
        EQUAL(insert(i % 2 ? a : b, name_of((i % 2 ? b : a)->ep)), PEER);
    }
}

TEST(peers_that_have_gone_make_room_for_others) {
    setenv("FI_FLITWIRE_MAX_PEERS", "4", true);
    a = NODE();
    for (int i = 0; i < 10; i++) {
        b = NODE();
        EQUAL(insert(a, name_of(b->ep)), PEER);
        insert(b, name_of(a->ep));
        warm_up();
        if (i % 2) CLOSE(b->ep), settle();
        OK(fi_av_remove(a->av, &(fi_addr_t){PEER}, 1, 0));
        if (i % 2 == 0) CLOSE(b->ep), settle();
    }
}

TEST(lookup_gives_the_name_or_its_start) {
    PAIR();
    Name name = name_of(b->ep);
    FOR(size_t, room, 0, 5, NAME_ROOM) {
        size_t length = room, copied = room < name.length ? room : name.length;
        char *bytes = blank(NAME_ROOM);
        OK(fi_av_lookup(a->av, PEER, bytes, &length));
        CHECK(length == name.length && !memcmp(bytes, name.bytes, copied) && is_blank(bytes + copied, 1));
    }
}

TEST(an_address_as_text_can_be_inserted_and_asked_for) {
    a = NODE(), b = NODE();
    Name name = name_of(b->ep);
    char text[NAME_ROOM], *start = blank(10);
    size_t length = sizeof text, short_length = 10;
    CHECK(fi_av_straddr(a->av, name.bytes, text, &length) == text && length == strlen(text) + 1);
    CHECK(fi_av_straddr(a->av, name.bytes, start, &short_length) == start && short_length == length);
    CHECK(strlen(start) == 9 && !strncmp(start, text, 9) && is_blank(start + 10, 1));
    fi_addr_t address;
    EQUAL(fi_av_insertsvc(a->av, text, NULL, &address, 0, NULL), 1);
    pass(a, address, b);
    struct fi_info *info = offers(API, text, NULL, 0, hints_for((Options){0}));
    CHECK(info && info->dest_addrlen == name.length && !memcmp(info->dest_addr, name.bytes, name.length));
    CHECK(fi_av_insertsvc(a->av, "127.0.0.1", "5000", &address, 0, NULL) <= 0 && address == FI_ADDR_NOTAVAIL);
}

TEST(with_a_secret_a_host_and_port_are_an_address) {
    if (uses("shm")) setenv("FI_FLITWIRE_DEVICES", "shm,udp", true);
    setenv("FI_FLITWIRE_SECRET", "a phrase", true);
    setenv("FI_FLITWIRE_CONNECT_TIMEOUT", "20s", true);
    use_own_network();
    a = NODE(), b = open_domain((Options){.progress = FI_PROGRESS_AUTO});
    b->info = offers(API, "127.0.0.1", "5000", FI_SOURCE, hints_for(b->options));
    add_endpoint(b);
    OK(fi_enable(b->ep));
    fi_addr_t address;
    EQUAL(fi_av_insertsvc(a->av, "127.0.0.1", "5000", &address, 0, NULL), 1);
    pass(a, address, b);
    struct fi_info *info = offers(API, "127.0.0.1", "5000", 0, hints_for(a->options));
    a = NODE();
    EQUAL(fi_av_insert(a->av, info->dest_addr, 1, &address, 0, NULL), 1);
    pass(a, address, b);

    setenv("FI_FLITWIRE_SECRET", "another", true);
    setenv("FI_FLITWIRE_CONNECT_TIMEOUT", "50ms", true);
    EQUAL(fi_av_insertsvc(NODE()->av, "127.0.0.1", "5000", &address, 0, NULL), 0);
}

// Three names, of which the middle one is filled with `byte`.
static char *names_with_a_bad_one(int byte) {
    Node *peers[] = {b = NODE(), b, NODE()};
    size_t length = name_of(b->ep).length;
    return memset(names_of(peers, 3) + length, byte, length) - length;
}

TEST(a_bad_address_fails_alone) {
    FOR(int, byte, 0, 0x55, 0xff) {
        a = NODE();
        fi_addr_t addresses[3];
        int errors[3] = {-1, -1, -1};
        EQUAL(fi_av_insert(a->av, names_with_a_bad_one(byte), 3, addresses, FI_SYNC_ERR, errors), 2);
        CHECK(addresses[0] == 0 && addresses[1] == FI_ADDR_NOTAVAIL && addresses[2] == 1);
        CHECK(errors[0] == 0 && errors[1] == FI_EINVAL && errors[2] == 0);
        pass(a, 0, b);
    }
}

TEST(asynchronous_insertions_report_each_failure_and_then_their_count) {
    a = open_domain((Options){0});
    OPEN(a->av, fi_av_open(a->domain, &(struct fi_av_attr){.flags = FI_EVENT}, &a->av, NULL));
    char *names = names_with_a_bad_one(0);
    fi_addr_t addresses[3];
    EQUAL(fi_av_insert(a->av, names, 3, addresses, 0, ID(1)), -FI_ENOEQ);
    struct fid_eq *events = open_events(a, 0);
    OK(fi_av_bind(a->av, &events->fid, 0));
    OK(fi_av_insert(a->av, names, 3, addresses, 0, ID(1)));

    uint32_t kind;
    struct fi_eq_entry entry;
    char *room = blank(8);
    struct fi_eq_err_entry error = {.err_data = room, .err_data_size = 8};
    EQUAL(RETRIED(fi_eq_read(events, &kind, &entry, sizeof entry, 0)), -FI_EAVAIL);
    EQUAL(fi_eq_readerr(events, &error, 0), sizeof error);
    CHECK(error.fid == &a->av->fid && error.context == ID(1) && error.data == 1 && error.err == FI_EINVAL);
    CHECK(error.err_data == room && error.err_data_size <= 8);
    OK(strcmp(fi_eq_strerror(events, error.prov_errno, error.err_data, NULL, 0), fi_strerror(FI_EINVAL)));
    EQUAL(fi_eq_read(events, &kind, &entry, sizeof entry, 0), sizeof entry);
    CHECK(kind == FI_AV_COMPLETE && entry.fid == &a->av->fid && entry.context == ID(1) && entry.data == 2);
    add_endpoint(a);
    OK(fi_enable(a->ep));
    pass(a, addresses[0], b);
}

TEST(a_source_is_known_once_it_is_inserted) {
    FOR(enum fi_ep_type, type, FI_EP_RDM, FI_EP_DGRAM) {
        a = NODE(.type = type, .caps = FI_TAGGED), b = NODE(.type = type, .caps = FI_TAGGED | FI_SOURCE);
        insert(a, name_of(b->ep)), insert(b, name_of(b->ep));
        EQUAL(pass(a, PEER, b), FI_ADDR_NOTAVAIL);
        EQUAL(insert(b, name_of(a->ep)), 1);
        EQUAL(pass(a, PEER, b), 1);
        pass(b, 1, a);
    }
}

TEST(with_source_errors_a_stranger_gives_its_address) {
    FOR(enum fi_ep_type, type, FI_EP_RDM, FI_EP_DGRAM) FOR(size_t, room, 0, NAME_ROOM) {
        a = NODE(.type = type, .caps = FI_TAGGED);
        b = NODE(.type = type, .caps = FI_TAGGED | FI_SOURCE | FI_SOURCE_ERR);
        insert(a, name_of(b->ep));
        struct fi_cq_err_entry error = {.err_data = room ? blank(room) : NULL, .err_data_size = room};
        // Programs clear an entry once, so a later call finds in it what the first has left.
        FOR(int, time, 1, 2, 3) {
            void *in = blank(8);
            POST(receive_with(b->ep, in, 8, TAG, in, 0));
            POST(fi_tinjectdata(a->ep, pattern(8, 1), 8, DATA, PEER, TAG));
            EQUAL(RETRIED(fi_cq_readfrom(b->rx, &(Entry){0}, 1, &(fi_addr_t){0})), -FI_EAVAIL);
            EQUAL(fi_cq_readerr(b->rx, &error, 0), 1);
            CHECK(error.err == FI_EADDRNOTAVAIL && error.op_context == in &&
                  error.flags == (RECEIVED | FI_REMOTE_CQ_DATA));
            CHECK(error.len == 8 && error.tag == TAG && error.data == DATA && holds(in, 8, 1));
            EQUAL(error.err_data_size, name_of(a->ep).length);
        }
        EQUAL(fi_av_insert(b->av, error.err_data, 1, NULL, 0, NULL), 1);
        EQUAL(pass(a, PEER, b), PEER);
        pass(b, PEER, a);
    }
}
