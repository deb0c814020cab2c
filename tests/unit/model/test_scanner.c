/* Jansson is the judge of what is JSON, and of what it says. */
#include "../unit.h"

#include <errno.h>
#include <jansson.h>
#include <string.h>

#include "base/text.h"
#include "model/codec.h"

static void assert_read_as_by_jansson(const char *bytes, size_t length) {
    AUTO_FREE char *exact = memcpy(xmalloc(length), bytes, length); /* with no NUL after it */
    json_auto_t *json = json_loadb(exact, length, JSON_DECODE_ANY, NULL);
    AUTO_FREE char *text = NULL;
    int result = value_decode(&Text_type, &text, exact, length, &(Error){0});
    if (result != (!json ? -EINVAL : json_is_string(json) ? 0 : -EPROTO))
        fail_msg("%d for %.*s", result, (int)length, bytes);
    assert_true(text_equal(text, json_string_value(json)));
    Integer integer = 0;
    if (json_is_integer(json))
        assert_true(value_decode(&Integer_type, &integer, exact, length, NULL) == 0 &&
                    integer == json_integer_value(json));
    Real real = 0;
    if (json_is_real(json) && json_real_value(json) > -1e18 && json_real_value(json) < 1e18)
        assert_true(value_decode(&Real_type, &real, exact, length, NULL) == 0 &&
                    real == json_real_value(json));
}

static const char *const SAMPLES[] = {
    "{\"a\": [1, -0, 2.5e-3, true, false, null, {}, []],\r\n\t\"b\\n\": {\"c\": \"\"}}",
    "\"a\\\"\\\\\\/\\b\\f\\n\\r\\t\x7f\"",
    "\"\\u00e9\\ud83d\\ude00\\u0010 é😀\"",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551617",
    "-10.25E+30",
    "1e308",
    "[0.1]",
};

TEST(texts_with_slips_are_read_as_by_jansson) {
    static const char MARKS[] = "\"\\/,:[]{}-+.eE0189utn \n\x01\xc3\xff";
    unsigned seed = 1;
    for (int round = 0; round < 40000; round++) {
        const char *sample = SAMPLES[(size_t)round % COUNT_OF(SAMPLES)];
        size_t length = strlen(sample);
        char text[128];
        memcpy(text, sample, length + 1);
        for (int slips = rand_r(&seed) % 3; slips > 0 && length > 0; slips--) {
            size_t at = (size_t)rand_r(&seed) % length;
            int kind = rand_r(&seed) % 8;
            if (kind == 0)
                length = at;
            else if (kind == 1)
                memmove(text + at, text + at + 1, length-- - at);
            else if (kind == 2)
                memmove(text + at + 1, text + at, length++ - at);
            else
                text[at] = MARKS[(size_t)rand_r(&seed) % strlen(MARKS)];
        }
        assert_read_as_by_jansson(text, length);
    }
}

TEST(nesting_is_bounded) {
    static const size_t DEPTHS[] = {2048, 2049, 1 << 20};
    for (size_t i = 0; i < COUNT_OF(DEPTHS); i++) {
        AUTO_FREE char *text = memset(xmalloc(2 * DEPTHS[i]), ']', 2 * DEPTHS[i]);
        assert_read_as_by_jansson(memset(text, '[', DEPTHS[i]), 2 * DEPTHS[i]);
    }
}

TEST(a_refusal_says_where_the_json_ends) {
    Error error;
    assert_null(MODEL_DECODE(TextList, "[1,\n\n\x1bx]", 8, &error));
    assert_string_equal(error.text, "it is not JSON from '\\x1bx]' on, at line 3");
    assert_null(MODEL_DECODE(TextList, "[\n\"a", 4, &error));
    assert_string_equal(error.text, "it is not JSON: it ends too soon, at line 2");
    assert_int_equal(value_decode(&Int_type, &(int){0}, "1\0", 2, NULL), -EINVAL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(texts_with_slips_are_read_as_by_jansson),
        cmocka_unit_test(nesting_is_bounded),
        cmocka_unit_test(a_refusal_says_where_the_json_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
