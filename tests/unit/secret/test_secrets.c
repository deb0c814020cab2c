#include "../unit.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "core/secret/name.h"
#include "core/secret/secrets.h"
#include "model/attempt.h"

#define MADE_UP "q7Lm2Xc9Vb4Nz8Rt"

static void check_hidden(const Secrets *secrets, const char *text, const char *expected) {
    AUTO_FREE Text copy = text_new(text);
    secrets_redact(secrets, &Text_type, &copy);
    assert_string_equal(copy, expected);
}

/* In a pattern, | | stand around what must be hidden. */
static void check_shape(const char *pattern) {
    AUTO_BUFFER Buffer text = {0};
    AUTO_BUFFER Buffer expected = {0};
    bool inside = false;
    for (const char *at = pattern; *at; at++) {
        inside ^= *at == '|';
        if (*at != '|')
            buffer_append(&text, at, 1);
        if (*at == '|' && inside)
            buffer_append_text(&expected, REDACTED);
        else if (*at != '|' && !inside)
            buffer_append(&expected, at, 1);
    }
    check_hidden(&(Secrets){0}, text.data, expected.data);
}

TEST(secrets_that_give_themselves_away_are_hidden) {
    static const char *const PATTERNS[] = {
        "curl -H Authorization: Bearer |" MADE_UP "| https://x.example",
        "{'Authorization': 'Bearer |abcdefgh|', 'Accept': '*/*'}",
        "{\\\"authorization\\\": \\\"Basic |bWU6cHc=|\\\"}",
        "sent bearer |not-a-real-one| twice",
        "X-Api-Key: |" MADE_UP "| was refused",
        "Cookie: |a=1; session=xyz|\nnext",
        "GET /x?X-Amz-Credential=|ID%2F2026|&X-Amz-Expires=604800&X-Amz-Signature=|abcdef| failed",
        "https://a.example/b?sv=2022-11-02&amp;sig=|abc%2Bdef%3D|",
        "https://a.example/b?Expires=1700000000&Signature=|abc~def_|&key=|" MADE_UP "|",
        "https://a.example/b?token=|opensesame|",
        "postgres://me:|p@ss,word|@db/x",
        "git clone https://|" MADE_UP "|@git.example/x",
        "Command '['up', '--password', '|open sesame|', '-u', 'me:|hunter2|']' returned 1",
        "+ upload --token |hunter22| --retries 100000",
        "+ export HF_TOKEN=|opensesame|",
        "host=db password=|hunter2| user=me",
        "db:\n  password: |hunter2|\n  user: me",
        "Namespace(api_key='|opensesame|', text_key='input_ids')",
        "login(token=\"|" MADE_UP "|\")",
        "using |hf_" MADE_UP "|, and |AKIAMADEUPMADEUPMADE|",
        "got |eyJ" MADE_UP ".bWFkZQ.dXA| back",
        "-----BEGIN RSA PRIVATE KEY-----|\nbWFkZQ\ndXA=\n|-----END RSA PRIVATE KEY-----",
    };
    for (size_t i = 0; i < COUNT_OF(PATTERNS); i++)
        check_shape(PATTERNS[i]);
}

TEST(code_and_prose_are_left) {
    static const char *const TEXTS[] = {
        "KeyError: 'input_ids'",
        "reading /data/ASIA_PACIFIC_REGION_DATASET/train",
        "Missing key(s) in state_dict: \"layers.0.weight\"",
        "wait timeout, keys: /default_pg/0//9f8e7d6c5b4a39281706f5e4/rank_1",
        "sorted(rows, key=lambda row: row.length)",
        "login(token=args.hf_token, password=password)",
        "api_key = os.environ[\"SERVICE_API_KEY\"]",
        "secret = load_from_vault",
        "next_token = logits2.argmax(dim=-1)",
        "headers = {\"Authorization\": f\"Bearer {credentials}\"}",
        "{'token': 'banana', 'eos_token': '<endoftext>', 'max_tokens': 1000000}",
        "Invalid password: please try again",
        "the --password option is required for Bearer authentication.",
        "usage: up [--api-key API_KEY] [--text-key input_ids]",
        "hf_raise_for_status(response) in /data/hf_cache/3fa9c2e1b7d04c55aa",
        "https://a.example:8080/b?revision=3fa9c2e1b7d04c55&key=train_split",
        "ssh://git@host/x, c10d::Token::validate, pass: forward",
    };
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++)
        check_shape(TEXTS[i]);
}

static bool is_learnt(const char *name, const char *value) {
    AUTO(secrets_release) Secrets secrets = {0};
    AUTO_FREE char *joined = xformat("%s=%s", name, value);
    if (name[0] == '-')
        secrets_add_words(&secrets, (char *[]){(char *)name, (char *)value, NULL});
    else
        secrets_add_words(&secrets, (char *[]){joined, NULL});
    return secrets.values.count > 0;
}

TEST(a_name_and_its_value_decide_together) {
    static const char *const SECRET[][2] = {
        {"HF_TOKEN", "my_own_words"},
        {"PGPASSWORD", "postgres"},
        {"DB_PASS", "hunter2"},
        {"SERVICE_KEY", "opensesame"},
        {"HF_TOKEN_WRITE", MADE_UP},
        {"--api-key", "given-as-a-flag"},
        {"--key", MADE_UP},
        {"--token", "opensesame"},
        {"--use-auth-token", MADE_UP},
        {"DB_PASSWORD_PROD", "123456"},
        {"AWS_SECRET_ACCESS_KEY", "/" MADE_UP "/x"},
        {"--key", "aaaaaaaa-1111-2222-bbbb-cccccccccccc"},
    };
    static const char *const HARMLESS[][2] = {
        {"--text-key", "input_ids"},      {"--label_key", "sentence1"},
        {"--keys", "input_ids,labels"},   {"--freeze-key", "model.layers.10.mlp"},
        {"TEXT_KEY", "content"},          {"--eos-token", "<|endoftext|>"},
        {"--pad-token", "padding"},       {"--token-dropout", "0.00001"},
        {"--max-tokens", "1000000"},      {"--tokenizer", "gpt2-large"},
        {"--no-auth", "train_split"},     {"--secret-name", "training"},
        {"SSH_AUTH_SOCK", "agent.12345"}, {"PWD", "/" MADE_UP},
        {"HF_TOKEN_PATH", MADE_UP},       {"GOOGLE_APPLICATION_CREDENTIALS", "account.json"},
    };
    for (size_t i = 0; i < COUNT_OF(SECRET); i++)
        if (!is_learnt(SECRET[i][0], SECRET[i][1]))
            fail_msg("%s is not hidden", SECRET[i][0]);
    for (size_t i = 0; i < COUNT_OF(HARMLESS); i++)
        if (is_learnt(HARMLESS[i][0], HARMLESS[i][1]))
            fail_msg("%s is hidden", HARMLESS[i][0]);
}

TEST(renewed_tokens_push_out_neither_the_first_nor_the_latest) {
    AUTO(secrets_release) Secrets secrets = {0};
    for (int i = 0; i < 3000; i++) {
        AUTO_FREE char *value = xformat("pw-%04d", i);
        secrets_add(&secrets, value);
    }
    check_hidden(&secrets, "pw-0000 pw-2999", REDACTED " " REDACTED);
}

static void check_kinds(const Type *type, const char *name, const Type *holder) {
    static const char FREE[] =
        "output error command source target problem waits_for last_set secrets section label summary ";
    if (type->item && type->item != holder)
        check_kinds(type->item, name, holder);
    for (size_t i = 0; type->fields && i < type->count; i++)
        check_kinds(type->fields[i].type, type->fields[i].name, type);
    if (type->kind != TYPE_TEXT)
        return;
    Slice word = {name, strlen(name)};
    bool is_free = slice_is_among(word, FREE) || holder == &SeenSection_type || holder == &SectionTally_type;
    TextKind kind = is_free                                                    ? TEXT_FREE
                    : slice_is_among(word, "file function module test_entry ") ? TEXT_CODE
                                                                               : TEXT_NAME;
    if (type->text_kind != kind)
        fail_msg("%s.%s is a %s", holder->name, name, type->name);
}

TEST(users_text_is_searched_hardest_and_names_in_code_least) {
    check_kinds(&Snapshot_type, "", &Snapshot_type);
    check_kinds(&Stopped_type, "", &Stopped_type);
}

TEST(a_short_secret_is_left_in_names) {
    AUTO(secrets_release) Secrets secrets = {0};
    secrets_add(&secrets, "worker");
    secrets_add(&secrets, MADE_UP);
    AUTO(Frame_release)
    Frame frame = {.file = text_new("/" MADE_UP "/a.py"),
                   .function = text_new("worker"),
                   .source = text_new("worker()")};
    secrets_redact(&secrets, &Frame_type, &frame);
    assert_string_equal(frame.file, "/" REDACTED "/a.py");
    assert_string_equal(frame.function, "worker");
    assert_string_equal(frame.source, REDACTED "()");
}

TEST(a_shared_record_is_copied_only_if_it_holds_a_secret) {
    AUTO_MODEL Frame *plain = MODEL_NEW(Frame), *telling = MODEL_NEW(Frame);
    text_set(&telling->source, "password=hunter2");
    AUTO(FrameList_release) FrameList frames = {0};
    for (int i = 0; i < 4; i++)
        LIST_ADD(frames, model_ref(i % 2 ? plain : telling));
    secrets_redact(&(Secrets){0}, &FrameList_type, &frames);
    assert_string_equal(frames.items[0]->source, "password=" REDACTED);
    assert_string_equal(frames.items[2]->source, "password=" REDACTED);
    assert_string_equal(telling->source, "password=hunter2");
    assert_ptr_equal(frames.items[1], plain);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_that_give_themselves_away_are_hidden),
        cmocka_unit_test(code_and_prose_are_left),
        cmocka_unit_test(a_name_and_its_value_decide_together),
        cmocka_unit_test(renewed_tokens_push_out_neither_the_first_nor_the_latest),
        cmocka_unit_test(users_text_is_searched_hardest_and_names_in_code_least),
        cmocka_unit_test(a_short_secret_is_left_in_names),
        cmocka_unit_test(a_shared_record_is_copied_only_if_it_holds_a_secret),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
