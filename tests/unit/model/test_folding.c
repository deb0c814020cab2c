/* What repeats between ranks and between nodes is sent, decoded and held once, and nothing is lost. */
#include "../unit.h"

#include <string.h>

#include "base/text.h"
#include "invent.h"
#include "model/codec.h"
#include "model/map.h"
#include "model/merge.h"
#include "model/parts.h"

static const Type *const RECURRING[] = {&StackList_type, &RouteList_type, &ListingList_type, NULL};
#define AUTO_MEMO(name) AUTO(memo_clear) Memo name = {.lists = RECURRING}

static Snapshot *decoded(Memo *memo, const char *text, Error *error) {
    AUTO_MODEL Snapshot *snapshot = MODEL_NEW(Snapshot);
    return value_decode_with(memo, &Snapshot_type, snapshot, text, strlen(text), error) < 0
               ? NULL
               : model_ref(snapshot);
}

static char *encoded(const Snapshot *snapshot, JsonLayout layout) {
    Buffer text = {0};
    model_encode(&text, snapshot, layout);
    return buffer_take(&text);
}

/* Each rank is the one before, with some fields made up anew. */
static Snapshot *invent_node(unsigned seed, int ranks) {
    Snapshot *node = MODEL_NEW(Snapshot);
    value_invent(&Snapshot_type, node, seed / 2, false);
    for (int i = 0; i < ranks; i++) {
        AUTO_MODEL SeenRank *other = MODEL_NEW(SeenRank);
        value_invent(&SeenRank_type, other, (unsigned)rand_r(&seed), false);
        SeenRank *rank = model_copy(i ? LIST_LAST(node->ranks) : other);
        for (size_t at = 0; at < SeenRank_type.count; at++) {
            const Field *field = &SeenRank_type.fields[at];
            if (rand_r(&seed) % 4 == 0)
                value_assign(field->type, field_at(field, rank), field_at(field, other));
        }
        LIST_ADD(node->ranks, rank);
    }
    return node;
}

TEST(a_folded_snapshot_is_saved_as_if_it_had_never_been) {
    AUTO_MEMO(memo);
    for (unsigned seed = 0; seed < 60; seed++) {
        AUTO_MODEL Snapshot *sent = invent_node(seed, FOLDED_RUN + 4);
        AUTO_FREE char *wire = encoded(sent, LAYOUT_WIRE), *saved = encoded(sent, LAYOUT_COMPACT);
        AUTO_MODEL Snapshot *received = decoded(seed % 3 ? &memo : NULL, wire, NULL);
        assert_true(received && value_equal(&Snapshot_type, sent, received));
        AUTO_FREE char *saved_there = encoded(received, LAYOUT_COMPACT);
        assert_string_equal(saved, saved_there);
        assert_false(text_contains(saved, FOLD_KEY));

        AUTO_MODEL SeenRank *last = model_ref(LIST_LAST(received->ranks));
        MODEL_REPLACE(received, NULL);
        AUTO_MODEL SeenRank *copy = model_copy(last);
        text_set(&copy->host, "its own");
        assert_true(value_equal(&SeenRank_type, last, LIST_LAST(sent->ranks)));
    }
}

#define RANK(number, more)                                                  \
    "{\"rank\":" #number ",\"host\":\"a\",\"processes\":[{\"pid\":" #number \
    ",\"threads\":[{\"stack\":0}]}]" more "}"
#define NODE(stacks, ranks) "{\"stacks\":[" stacks "],\"ranks\":[" ranks "]}"
#define STACK(line) "[{\"line\":" #line "}]"

TEST(a_rank_tells_only_how_it_differs) {
    AUTO_MODEL Snapshot *node =
        decoded(NULL, NODE(STACK(1), RANK(0, ",\"gpu\":\"0\"") "," RANK(1, "")), NULL);
    AUTO_FREE char *wire = encoded(node, LAYOUT_WIRE);
    assert_true(
        text_contains(wire, ",{\"^\":0,\"rank\":1,\"gpu\":null,\"processes\":[{\"^\":0,\"pid\":1}]}]"));
}

TEST(a_fold_needs_a_counterpart_so_a_short_text_stands_for_little) {
    AUTO_BUFFER Buffer long_run = {0};
    buffer_append_text(&long_run, "{\"ranks\":[{\"rank\":0}");
    for (int i = 0; i < FOLDED_RUN; i++)
        buffer_append_text(&long_run, ",{\"^\":0}");
    buffer_append_text(&long_run, "]}");
    const char *const cases[][2] = {
        {NODE("", "{\"^\":0}"), "\"ranks[0]\""},
        {long_run.data, "\"ranks[16]\""},
        {NODE("", RANK(0, "") ",{\"^\":0,\"processes\":[{\"^\":0},{\"^\":0}]}"), "\"ranks[1].processes[1]\""},
        {NODE("", RANK(0, "") ",{\"^\":0,\"processes\":[],\"processes\":[{\"^\":0}]}"),
         "\"ranks[1].processes[0]\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Error error;
        assert_null(decoded(NULL, cases[i][0], &error));
        assert_true(text_starts_with(error.text, cases[i][1]) && text_contains(error.text, "is folded"));
    }
}

TEST(nodes_share_their_stacks_and_the_usual_ranks_are_merged_without_copies) {
    AUTO_MEMO(memo);
    AUTO(SnapshotList_release) SnapshotList parts = {0};
    LIST_ADD(parts, decoded(&memo, NODE(STACK(7), RANK(0, "")), NULL));
    LIST_ADD(parts, decoded(&memo, NODE(STACK(1), RANK(1, "")), NULL));
    LIST_ADD(parts, decoded(&memo, NODE(STACK(1), RANK(2, "")), NULL));
    assert_ptr_equal(parts.items[1]->stacks.items[0].items[0], parts.items[2]->stacks.items[0].items[0]);
    AUTO_MODEL Snapshot *merged = snapshot_merge(&parts);
    assert_int_equal(merged->stacks.count, 2);
    assert_ptr_equal(merged->ranks.items[2], parts.items[2]->ranks.items[0]);
    FOR_EACH (rank, merged->ranks) {
        int stack = rank->processes.items[0]->threads.items[0]->stack.value;
        assert_int_equal(merged->stacks.items[stack].items[0]->line.value, rank->rank ? 1 : 7);
    }
}

TEST(a_large_jobs_ranks_take_a_line_each) {
    AUTO_MODEL Snapshot *job = MODEL_NEW(Snapshot);
    for (int i = 0; i < 1000; i++)
        LIST_ADD(job->ranks, MODEL_NEW(SeenRank));
    AUTO_FREE char *text = encoded(job, LAYOUT_NARROW);
    assert_true(text_starts_with(text, "{\n \"ranks\": [\n  {\"rank\":0,"));
    assert_true(text_ends_with(text, "[]}\n ],\n \"stacks\": []\n}"));
    AUTO_MODEL Snapshot *back = decoded(NULL, text, NULL);
    assert_true(value_equal(&Snapshot_type, job, back));
}

static void take_piece(void *context, const char *bytes, size_t length) {
    assert_true(length < 300000);
    buffer_append(context, bytes, length);
}

TEST(a_large_job_is_merged_in_order_and_written_in_small_pieces) {
    const int size = 10000;
    AUTO(SnapshotList_release) SnapshotList parts = {0};
    for (int node = 0; node < 2; node++) {
        LIST_ADD(parts, MODEL_NEW(Snapshot));
        for (int i = 0; i < size; i++) {
            SeenRank *rank = MODEL_NEW(SeenRank);
            *rank = (SeenRank){.rank = i * 37 % size, .node = {true, node}};
            LIST_ADD(parts.items[node]->ranks, rank);
        }
    }
    AUTO_MODEL Snapshot *job = snapshot_merge(&parts);
    assert_int_equal(job->ranks.count, size);
    for (int i = 0; i < size; i++)
        assert_true(job->ranks.items[i]->rank == i && job->ranks.items[i]->node.value == 0);

    AUTO_FREE char *whole = encoded(job, LAYOUT_NARROW);
    AUTO_BUFFER Buffer pieces = {0};
    value_encode_in_pieces(&Snapshot_type, job, LAYOUT_NARROW, take_piece, &pieces);
    assert_true(pieces.length > 900000 && text_equal(pieces.data, whole));
    assert_int_equal(value_encoded_size(&Snapshot_type, job, LAYOUT_NARROW), pieces.length);
}

TEST(a_map_finds_every_key_and_keeps_their_order) {
    AUTO_MAP Map map = {.type = &Int_type};
    for (int key = 0; key < 5000; key++) {
        assert_null(map_find(&map, KEY_OF(key)));
        *(int *)map_entry(&map, KEY_OF(key)) = key;
    }
    for (int key = 0; key < 5000; key++) {
        assert_ptr_equal(map_find(&map, KEY_OF(key)), map.values.items[key]);
        assert_int_equal(*(int *)map_entry(&map, KEY_OF(key)), key);
    }
    assert_null(map_find(&map, key_of_text("")));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_folded_snapshot_is_saved_as_if_it_had_never_been),
        cmocka_unit_test(a_rank_tells_only_how_it_differs),
        cmocka_unit_test(a_fold_needs_a_counterpart_so_a_short_text_stands_for_little),
        cmocka_unit_test(nodes_share_their_stacks_and_the_usual_ranks_are_merged_without_copies),
        cmocka_unit_test(a_large_jobs_ranks_take_a_line_each),
        cmocka_unit_test(a_large_job_is_merged_in_order_and_written_in_small_pieces),
        cmocka_unit_test(a_map_finds_every_key_and_keeps_their_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
