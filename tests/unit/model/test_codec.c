#include "../unit.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "invent.h"
#include "model/codec.h"

#include "model/define.h"

#define HUE_WORDS(WORD)  \
    WORD(HUE_NONE, NULL) \
    WORD(HUE_RED, "red") \
    WORD(HUE_BLUE, "blue")
ENUM(Hue, HUE_WORDS);

#define LEAF_FIELDS(VALUE, LINK, _) \
    VALUE(_, Name, name, REQUIRED)  \
    VALUE(_, Byte, size, OPTIONAL)
RECORD(Leaf, LEAF_FIELDS);
LINK_LIST(LeafList, Leaf);
KEYED_LIST(LeafTable, Leaf);
ROW(Weight, LEAF_FIELDS);
KEYED_LIST(WeightTable, Weight);

#define SPOT_FIELDS(VALUE, LINK, _) \
    VALUE(_, Int, x, REQUIRED)      \
    VALUE(_, Text, label, ALWAYS)
ROW(Spot, SPOT_FIELDS);

#define TREE_FIELDS(VALUE, LINK, _)        \
    VALUE(_, MaybeCount, age, ALWAYS)      \
    VALUE(_, Hue, hue, OPTIONAL)           \
    VALUE(_, Flag, bare, OPTIONAL)         \
    VALUE(_, Seconds, span_s, OPTIONAL)    \
    VALUE(_, Share, shade, OPTIONAL)       \
    VALUE(_, Lines, notes, OPTIONAL)       \
    VALUE(_, LeafList, leaves, OPTIONAL)   \
    VALUE(_, LeafTable, by_name, OPTIONAL) \
    VALUE(_, Spot, spot, OPTIONAL)         \
    VALUE(_, RankList, ranks, OPTIONAL)    \
    VALUE(_, IntegerList, rings, OPTIONAL) \
    VALUE(_, NameList, names, OPTIONAL)    \
    LINK(_, Tree, graft, OPTIONAL)         \
    VALUE(_, Int, hidden, INTERNAL)
RECORD(Tree, TREE_FIELDS);

#define PLANT_CASES(CASE, _)        \
    CASE(_, PLANT_LEAF, Leaf, leaf) \
    CASE(_, PLANT_TREE, Tree, tree)
UNION(Plant, PLANT_CASES);

/* In these tests' JSON, ' stands for ". */
static char *requoted(const char *text) {
    char *copy = xstrdup(text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return copy;
}

static void assert_encodes(const void *record, JsonLayout layout, const char *expected) {
    AUTO_BUFFER Buffer text = {0};
    model_encode(&text, record, layout);
    AUTO_FREE char *wanted = requoted(expected);
    assert_string_equal(text.data, wanted);
}

static void *decoded(const Type *type, const char *input, Error *error) {
    AUTO_FREE char *text = requoted(input);
    return model_decode(type, text, strlen(text), error);
}

static void assert_reads(const Type *type, const char *input, const char *expected) {
    Error error;
    AUTO_MODEL void *record = decoded(type, input, &error);
    if (!record)
        fail_msg("%s: %s", input, error.text);
    assert_encodes(record, LAYOUT_COMPACT, expected ? expected : input);
}

static void assert_refused(const Type *type, const char *input, const char *expected) {
    Error error;
    assert_null(decoded(type, input, &error));
    assert_null(decoded(type, input, NULL));
    AUTO_FREE char *wanted = requoted(expected);
    if (!text_starts_with(error.text, wanted))
        fail_msg("%s: %s", input, error.text);
}

TEST(presence_decides_what_is_written) {
    assert_reads(&Tree_type, "{'hidden':4,'unknown':[1],'hue':null,'leaves':[],'bare':false}",
                 "{'age':null}");
    assert_reads(&Tree_type, "{'age':0,'hue':'blue','spot':[-1,null],'graft':{'age':null}}", NULL);
}

TEST(a_refusal_names_the_field) {
    static const char *const CASES[][2] = {
        {"[]", "it must be an object"},
        {"{'age':-1}", "'age' must be a whole number from 0 to "},
        {"{'age':1.5}", "'age' must be a whole number"},
        {"{'age':1e300}", "'age' must be a whole number"},
        {"{'age':'1'}", "'age' must be a whole number"},
        {"{'hue':'green'}", "'hue' must be one of 'red' 'blue'"},
        {"{'bare':1}", "'bare' must be true or false"},
        {"{'span_s':-1e-60}", "'span_s' must be a number from 0"},
        {"{'span_s':1e308}", "'span_s' must be a number"},
        {"{'shade':1.00000001}", "'shade' must be a number from 0 to 1"},
        {"{'notes':['a',1]}", "'notes' must be a string"},
        {"{'leaves':{}}", "'leaves' must be a list"},
        {"{'leaves':[null]}", "'leaves[0]' must be an object"},
        {"{'names':[null]}", "'names[0]' must be a string"},
        {"{'leaves':[{'name':null}]}", "'leaves[0].name' must be a string"},
        {"{'graft':{'leaves':[{'name':'a'},{}]}}", "'graft.leaves[1].name' is missing"},
        {"{'by_name':{'a':{'size':256}}}", "'by_name.a.size' must be a whole number from 0 to 255"},
        {"{'by_name':{'\\u001b[2J':7}}", "'by_name.\\x1b[2J' must be an object"},
        {"{'spot':[]}", "'spot.x' is missing"},
        {"{'spot':[4294967297]}", "'spot.x' must be a whole number"},
        {"{'ranks':[-1]}", "'ranks[0]' must be a whole number"},
        {"{'age':1} x", "it is not JSON"},
        {"", "it is not JSON"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++)
        assert_refused(&Tree_type, CASES[i][0], CASES[i][1]);
    Tree tree = {0};
    assert_int_equal(value_decode(&Tree_type, &tree, NULL, 0, NULL), -EINVAL);
    assert_int_equal(value_decode(&Tree_type, &tree, "[]", 2, NULL), -EPROTO);
}

TEST(a_deep_refusal_keeps_the_end_of_its_path) {
    AUTO_BUFFER Buffer text = {0};
    for (int i = 0; i <= 1000; i++)
        buffer_append_text(&text, i < 500 ? "{'graft':" : i == 500 ? "{'bare':0}" : "}");
    Error error;
    assert_null(decoded(&Tree_type, text.data, &error));
    assert_true(text_ends_with(error.text, ".graft.bare\" must be true or false"));
}

TEST(other_spellings_are_read) {
    assert_reads(&Tree_type, "{'age':1e+15,'span_s':2,'notes':['a','b']}",
                 "{'age':1000000000000000,'span_s':2.0,'notes':'a\\nb\\n'}");
    assert_reads(&Tree_type, "{'spot':[1,'a','more']}", "{'age':null,'spot':[1,'a']}");
    assert_reads(&Text_type, "'alone'", NULL);
}

TEST(numbers_are_clamped_and_their_limits_come_back) {
    AUTO_MODEL Tree *tree = MODEL_NEW(Tree);
    *tree = (Tree){.age = {true, INT64_MAX}, .span_s = INFINITY, .shade = NAN};
    AUTO_BUFFER Buffer text = {0};
    model_encode(&text, tree, LAYOUT_WIRE);
    AUTO_MODEL Tree *back = MODEL_DECODE(Tree, text.data, text.length, NULL);
    assert_true(back && back->age.value == LARGEST_COUNT && back->span_s == (double)LARGEST_COUNT &&
                back->shade == 0);
}

TEST(a_union_is_its_case_with_a_type) {
    assert_reads(&Plant_type, "{'type':'leaf','name':'a'}", NULL);
    assert_reads(&Plant_type, "{'age':3,'type':'tree'}", "{'type':'tree','age':3}");
    assert_refused(&Plant_type, "{}", "'type' is missing");
    assert_refused(&Plant_type, "{'type':'moss'}", "'type' is not known");
    assert_refused(&Plant_type, "{'type':'tree','names':['a'],'graft':1}", "'tree.graft' must be an object");
    assert_false(value_equal(&Plant_type, &(Plant){.type = PLANT_LEAF}, &(Plant){.type = PLANT_TREE}));
    for (unsigned seed = 0; seed < 100; seed++) {
        AUTO(Plant_release) Plant plant = {0}, back = {0};
        value_invent(&Plant_type, &plant, seed, false);
        AUTO_BUFFER Buffer text = {0};
        value_encode(&text, &Plant_type, &plant, LAYOUT_WIRE);
        assert_int_equal(value_decode(&Plant_type, &back, text.data, text.length, NULL), 0);
        assert_true(value_equal(&Plant_type, &plant, &back));
    }
}

TEST(a_keyed_list_keeps_its_order) {
    assert_reads(&WeightTable_type, "{'z':1,'a':2}", NULL);
    assert_refused(&WeightTable_type, "{'z':[1]}", "'z.size' must be a whole number");
    assert_reads(&Tree_type, "{'age':null,'by_name':{'z':{'size':1},'a':{}}}", NULL);
}

TEST(ascending_ranks_travel_as_ranges) {
    AUTO_MODEL Tree *tree = decoded(&Tree_type, "{'ranks':'0-2,8'}", NULL);
    assert_encodes(tree, LAYOUT_COMPACT, "{'age':null,'ranks':[0,1,2,8]}");
    assert_encodes(tree, LAYOUT_WIRE, "{'age':null,'ranks':'0-2,8'}");
    LIST_ADD(tree->ranks, 8);
    assert_encodes(tree, LAYOUT_WIRE, "{'age':null,'ranks':[0,1,2,8,8]}");
    assert_reads(&Tree_type, "{'ranks':''}", "{'age':null}");
    static const char *const BAD[] = {"x", "1,", "2,1", "3-1", "3-1,5", "1-", "-1", "1;2", "0-2147483647"};
    for (size_t i = 0; i < COUNT_OF(BAD); i++) {
        AUTO_FREE char *text = xformat("{'ranks':'%s'}", BAD[i]);
        assert_refused(&Tree_type, text, "'ranks' must be ascending ranks");
    }
}

TEST(ranges_cannot_fill_the_memory) {
    AUTO_BUFFER Buffer text = {0};
    for (int i = 0; i <= 40; i++)
        buffer_printf(&text, i < 20 ? "{'ranks':'0-%d','graft':" : i == 20 ? "{}" : "}", MAX_RANKS - 1);
    Error error;
    assert_null(decoded(&Tree_type, text.data, &error));
    assert_true(text_ends_with(error.text, ".ranks\" has too many ranks"));
}

TEST(salvage_loses_only_what_is_wrong) {
    AUTO_FREE char *text = requoted("{'age':'3','hue':'red','leaves':[{'size':1},{'name':'a','size':-1},7],"
                                    "'spot':['x'],'rings':[1,null,3],'names':[0,'b']},{'next");
    AUTO_MODEL Tree *tree = MODEL_NEW(Tree);
    assert_false(value_salvage(&Tree_type, tree, text, 20));
    assert_false(value_salvage(&Tree_type, tree, "[]", 2));
    assert_true(value_salvage(&Tree_type, tree, text, strlen(text)));
    assert_encodes(tree, LAYOUT_COMPACT,
                   "{'age':null,'hue':'red','leaves':[{'name':'a'}],'rings':[1,0,3],'names':['b']}");
}

TEST(the_last_of_a_repeated_key_counts) {
    assert_reads(&Tree_type, "{'names':['a'],'age':1,'names':['b'],'age':null}",
                 "{'age':null,'names':['b']}");
    assert_reads(&WeightTable_type, "{'z':1,'a':2,'z':3}", "{'z':3,'a':2}");
}

TEST(a_wrong_field_does_not_hide_that_the_text_is_no_json) {
    assert_refused(&Tree_type, "{'leaves':[{}],'rings':[1,]}", "it is not JSON");
    assert_refused(&Plant_type, "{'type':'moss','unknown':[x]}", "it is not JSON");
}

TEST(a_copy_shares_links_and_a_clone_does_not) {
    AUTO_MODEL Tree *tree = decoded(&Tree_type, "{'notes':'n','leaves':[{'name':'a'}],'graft':{}}", NULL);
    assert_false(model_is_shared(tree->graft));
    AUTO_MODEL Tree *copy = model_copy(tree), *clone = model_clone(tree);
    assert_true(copy->graft == tree->graft && copy->leaves.items[0] == tree->leaves.items[0]);
    assert_true(model_is_shared(tree->graft));
    assert_true(copy->notes != tree->notes && copy->leaves.items != tree->leaves.items);
    assert_true(clone->graft != tree->graft && clone->leaves.items[0] != tree->leaves.items[0]);
    assert_null(model_copy(NULL));
}

TEST(a_value_can_be_given_a_part_of_itself) {
    AUTO_MODEL Tree *tree = decoded(&Tree_type, "{'graft':{'notes':'inner','graft':{'age':1}}}", NULL);
    value_assign(&Tree_type, tree, tree->graft);
    text_set(&tree->notes, tree->notes + 2);
    assert_encodes(tree, LAYOUT_COMPACT, "{'age':null,'notes':'ner','graft':{'age':1}}");
    MODEL_REPLACE(tree->graft, model_ref(tree->graft->graft));
    assert_false(OR_EMPTY(tree->graft)->age.known);
}

TEST(lists_grow_and_shrink) {
    AUTO_MODEL NameList *names = MODEL_NEW(NameList);
    assert_null(LIST_LAST(*names));
    FOR_EACH (name, *names)
        fail();
    LIST_ADD(*names, text_new("b"));
    LIST_INSERT(*names, 0, text_new("a"));
    for (int i = 0; i < 4; i++)
        list_extend(&NameList_type, names, names);
    assert_int_equal(names->count, 32);
    list_remove(&NameList_type, names, 32, 1);
    list_remove(&NameList_type, names, 4, SIZE_MAX);
    list_remove(&NameList_type, names, 1, 1);
    assert_encodes(names, LAYOUT_COMPACT, "['a','a','b']");
    assert_null(LIST_AT(*names, -1));
    assert_string_equal(LIST_LAST(*names), "b");
}

TEST(any_bytes_become_a_text_that_decodes) {
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        char bytes[6];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (char)rand_r(&seed);
        AUTO_FREE char *text = text_new_sized(bytes, sizeof bytes), *back = NULL;
        AUTO_BUFFER Buffer encoded = {0};
        value_encode(&encoded, &Text_type, &text, LAYOUT_WIRE);
        assert_int_equal(value_decode(&Text_type, &back, encoded.data, encoded.length, NULL), 0);
        assert_string_equal(text, back);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(presence_decides_what_is_written),
        cmocka_unit_test(a_refusal_names_the_field),
        cmocka_unit_test(a_deep_refusal_keeps_the_end_of_its_path),
        cmocka_unit_test(other_spellings_are_read),
        cmocka_unit_test(numbers_are_clamped_and_their_limits_come_back),
        cmocka_unit_test(a_union_is_its_case_with_a_type),
        cmocka_unit_test(a_keyed_list_keeps_its_order),
        cmocka_unit_test(ascending_ranks_travel_as_ranges),
        cmocka_unit_test(ranges_cannot_fill_the_memory),
        cmocka_unit_test(salvage_loses_only_what_is_wrong),
        cmocka_unit_test(the_last_of_a_repeated_key_counts),
        cmocka_unit_test(a_wrong_field_does_not_hide_that_the_text_is_no_json),
        cmocka_unit_test(a_copy_shares_links_and_a_clone_does_not),
        cmocka_unit_test(a_value_can_be_given_a_part_of_itself),
        cmocka_unit_test(lists_grow_and_shrink),
        cmocka_unit_test(any_bytes_become_a_text_that_decodes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
