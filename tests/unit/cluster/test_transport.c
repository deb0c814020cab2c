/* A leader and a member in one loop, over real sockets. */
#include "../unit.h"

#include <string.h>

#include "base/alloc.h"
#include "base/error.h"
#include "node/cluster/address.h"
#include "node/cluster/cluster.h"

#define RUN_UNTIL(condition)                                      \
    for (Nanos limit = clock_now() + 2 * MINUTE; !(condition);) { \
        assert_true(clock_now() < limit);                         \
        assert_int_equal(loop_run_once(loop, limit), 0);          \
    }

typedef struct {
    ClusterConfig config;
    Cluster *cluster;
    bool ready;
    bool connected;
    int store_client;
    int peer;
    TextList notes;
    Error closed;
} End;

static Loop *loop;
static End leader;
static End member;

static void on_ready(void *context, bool leads) {
    End *end = context;
    assert_int_equal(leads, end == &leader);
    end->ready = true;
    if (!leads)
        cluster_dial(end->cluster);
}

static void on_failed(void *context, const char *reason) {
    (void)context;
    fail_msg("%s", reason);
}

static void on_store_client(void *context, int fd) {
    ((End *)context)->store_client = fd;
}

static void on_connected(void *context) {
    ((End *)context)->connected = true;
}

static void on_received(void *context, int peer, Message *message) {
    End *end = context;
    end->peer = peer;
    LIST_ADD(end->notes, text_new(message->type == MESSAGE_NOTE ? message->note.text : ""));
}

static void on_closed(void *context, int peer, const char *reason, Departure departure) {
    (void)departure;
    End *end = context;
    end->peer = peer;
    error_set(&end->closed, 0, "%s", reason);
}

static void open_end(End *end, int port) {
    static const ClusterCallbacks callbacks = {
        on_ready, on_failed, on_store_client, on_connected, on_received, on_closed, NULL, NULL};
    *end = (End){.config = {.host = "127.0.0.1", .port = port, .agent_store = true, .token = "secret"}};
    end->cluster = cluster_open(loop, &end->config, &callbacks, end);
    RUN_UNTIL(end->ready)
}

static void send_text(End *end, int peer, size_t length) {
    AUTO_FREE char *text = memset(xcalloc(length + 1, 1), 'x', length);
    cluster_send(end->cluster, peer, &(Message){MESSAGE_NOTE, .note = {text}});
}

static size_t received_length(const End *end, size_t index) {
    return strlen(text_or(LIST_AT(end->notes, index), ""));
}

static int connect_ends(void **state) {
    (void)state;
    assert_int_equal(loop_new(&loop), 0);
    open_end(&leader, 0);
    open_end(&member, cluster_store_port(leader.cluster, true));
    RUN_UNTIL(member.connected)
    return 0;
}

static int close_ends(void **state) {
    (void)state;
    cluster_close(member.cluster);
    cluster_close(leader.cluster);
    TextList_release(&member.notes);
    TextList_release(&leader.notes);
    loop_free(loop);
    return 0;
}

static void introduce_member(void) {
    send_text(&member, PEER_LEADER, 1);
    RUN_UNTIL(leader.notes.count == 1)
}

TEST(messages_of_any_size_arrive_whole_and_in_order) {
    static const size_t sizes[] = {1, 6 << 20, 2, 70000, 3};
    introduce_member();
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        send_text(&leader, leader.peer, sizes[i]);
    RUN_UNTIL(member.notes.count == COUNT_OF(sizes))
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        assert_int_equal(received_length(&member, i), sizes[i]);
}

TEST(a_report_arrives_in_its_turn_whether_or_not_a_message_follows) {
    introduce_member();
    for (int i = 0; i < 20; i++)
        cluster_send(leader.cluster, leader.peer, &(Message){.type = MESSAGE_REPORT});
    send_text(&leader, leader.peer, 3);
    cluster_send(leader.cluster, leader.peer, &(Message){.type = MESSAGE_REPORT});
    RUN_UNTIL(member.notes.count == 22)
    assert_int_equal(received_length(&member, 20), 3);
}

TEST(a_welcome_in_a_crowd_arrives_in_its_turn_whether_or_not_an_order_follows) {
    AddressList port;
    assert_true(address_parse("127.0.0.1", member.config.port, &port));
    int crowd[40];
    for (size_t i = 0; i < COUNT_OF(crowd); i++) {
        crowd[i] = socket(AF_INET, SOCK_STREAM, 0);
        assert_true(crowd[i] >= 0 &&
                    connect(crowd[i], &port.items[0].any, address_size(&port.items[0])) == 0);
    }
    /* It is accepted after them. */
    member.connected = false;
    cluster_dial(member.cluster);
    RUN_UNTIL(member.connected)
    introduce_member();
    cluster_send(leader.cluster, leader.peer, &(Message){.type = MESSAGE_WELCOME});
    send_text(&leader, leader.peer, 3);
    cluster_send(leader.cluster, leader.peer, &(Message){.type = MESSAGE_WELCOME});
    RUN_UNTIL(member.notes.count >= 2)
    assert_int_equal(received_length(&member, 1), 3);
    RUN_UNTIL(member.notes.count == 3)
    for (size_t i = 0; i < COUNT_OF(crowd); i++)
        close(crowd[i]);
}

TEST(a_last_message_arrives_though_its_sender_has_input_unread) {
    introduce_member();
    send_text(&member, PEER_LEADER, 5);
    send_text(&leader, leader.peer, 200000);
    cluster_drop(leader.cluster, leader.peer);
    RUN_UNTIL(member.closed.text[0])
    assert_int_equal(received_length(&member, 0), 200000);
    assert_int_equal(leader.notes.count, 1);
    assert_string_equal(leader.closed.text, "");
}

TEST(a_member_that_calls_again_is_a_new_peer) {
    introduce_member();
    member.connected = false;
    cluster_dial(member.cluster);
    RUN_UNTIL(member.connected && leader.closed.text[0])
    assert_int_equal(leader.peer, 1);
    send_text(&leader, 1, 1);
    send_text(&member, PEER_LEADER, 1);
    RUN_UNTIL(leader.notes.count == 2)
    assert_int_equal(leader.peer, 2);
    assert_int_equal(member.notes.count, 0);
}

TEST(a_first_message_must_be_small) {
    send_text(&member, PEER_LEADER, 1 << 20);
    RUN_UNTIL(leader.closed.text[0])
    assert_non_null(strstr(leader.closed.text, "the limit is 1048576"));
    assert_int_equal(leader.notes.count, 0);
}

TEST(a_store_client_is_handed_over_unread) {
    AddressList port;
    assert_true(address_parse("127.0.0.1", member.config.port, &port));
    AUTO_CLOSE int client = socket(AF_INET, SOCK_STREAM, 0);
    assert_true(client >= 0 && connect(client, &port.items[0].any, address_size(&port.items[0])) == 0);
    assert_int_equal(write(client, "\0abc", 4), 4);
    RUN_UNTIL(leader.store_client > 0)
    char bytes[8];
    assert_int_equal(read(leader.store_client, bytes, sizeof bytes), 4);
    assert_memory_equal(bytes, "\0abc", 4);
    close(leader.store_client);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(messages_of_any_size_arrive_whole_and_in_order, connect_ends,
                                        close_ends),
        cmocka_unit_test_setup_teardown(a_report_arrives_in_its_turn_whether_or_not_a_message_follows,
                                        connect_ends, close_ends),
        cmocka_unit_test_setup_teardown(
            a_welcome_in_a_crowd_arrives_in_its_turn_whether_or_not_an_order_follows, connect_ends,
            close_ends),
        cmocka_unit_test_setup_teardown(a_last_message_arrives_though_its_sender_has_input_unread,
                                        connect_ends, close_ends),
        cmocka_unit_test_setup_teardown(a_member_that_calls_again_is_a_new_peer, connect_ends, close_ends),
        cmocka_unit_test_setup_teardown(a_first_message_must_be_small, connect_ends, close_ends),
        cmocka_unit_test_setup_teardown(a_store_client_is_handed_over_unread, connect_ends, close_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
