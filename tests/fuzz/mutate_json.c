/* Mutates the input as a tree, since nearly every change of a byte leaves text that is no JSON. */
#include <string.h>

#include "base/json.h"
#include "core/job/step.h"
#include "fuzz.h"
#include "model/model.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t most, unsigned seed);

#define LONGEST_TEXT 600

static LIST_OF(const Type *) types;

/* A value and where it is. */
typedef struct {
    json_t *parent;
    const char *key;
    size_t index;
    json_t *value;
} Place;

static unsigned state;

static size_t pick(size_t below) {
    return (size_t)rand_r(&state) % below;
}

static void list_types(const Type *type) {
    FOR_EACH (known, types)
        if (known == type)
            return;
    LIST_ADD(types, type);
    if (type->item)
        list_types(type->item);
    for (size_t i = 0; type->fields && i < type->count; i++)
        list_types(type->fields[i].type);
}

/* Every value below `parent` that has the wanted key, or any with NULL, is as likely as the others. */
__attribute__((no_sanitize("coverage"))) static void choose_below(json_t *parent, const char *wanted,
                                                                  size_t *seen, Place *chosen) {
    const char *key;
    size_t index;
    json_t *value;
    json_object_foreach (parent, key, value) {
        if ((!wanted || strcmp(key, wanted) == 0) && pick(++*seen) == 0)
            *chosen = (Place){parent, key, 0, value};
        choose_below(value, wanted, seen, chosen);
    }
    json_array_foreach (parent, index, value) {
        if (!wanted && pick(++*seen) == 0)
            *chosen = (Place){parent, NULL, index, value};
        choose_below(value, wanted, seen, chosen);
    }
}

static Place choose(json_t *root, const char *wanted) {
    Place chosen = {0};
    choose_below(root, wanted, &(size_t){0}, &chosen);
    return chosen;
}

static json_t *new_number(void) {
    static const json_int_t EDGES[] = {-1,        0,         255,        4096,      65536,     1 << 20,
                                       INT32_MAX, INT32_MIN, UINT32_MAX, 1LL << 53, INT64_MAX, INT64_MIN};
    static const double REALS[] = {-1e308, -1, 1e-320, 0.5, 100, 1e10, 1e19, 1e308};
    if (pick(6) == 0)
        return json_real(REALS[pick(COUNT_OF(REALS))]);
    return json_integer(pick(3) ? EDGES[pick(COUNT_OF(EDGES))] : (json_int_t)pick(10));
}

/* libFuzzer knows what the code compared it with. */
static json_t *changed_text(const char *text) {
    static const char *const ODD[] = {"", "\x1b[2J\r\n", "</script>", "%s%n", "0-2147483647", "é\u2028"};
    uint8_t bytes[LONGEST_TEXT] = {0};
    size_t length = MIN(strlen(text), sizeof bytes);
    memcpy(bytes, text, length); /* NOLINT(bugprone-not-null-terminated-result) */
    if (pick(4) == 0)
        return json_text(ODD[pick(COUNT_OF(ODD))]);
    AUTO_FREE char *changed =
        text_new_sized((char *)bytes, LLVMFuzzerMutate(bytes, MAX(length, 1), sizeof bytes));
    return json_text(changed);
}

static json_t *new_value(json_t *donor, const char *key) {
    Place other = choose(donor, pick(3) ? key : NULL);
    size_t kind = pick(12);
    if (kind < 5 && other.value)
        return json_deep_copy(other.value);
    if (kind < 7)
        return new_number();
    if (kind < 9)
        return json_boolean(pick(3));
    return kind == 9 ? changed_text("") : json_loads(pick(2) ? "[{}]" : "{}", 0, NULL);
}

static void put(Place place, json_t *value) {
    if (place.key)
        json_object_set_new(place.parent, place.key, value);
    else
        json_array_set_new(place.parent, place.index, value);
}

/* Gives the object a field of some record that it could be, so that fields which the corpus lacks are met
 * too. */
static void add_field(json_t *object, json_t *donor) {
    list_types(&JobEvent_type);
    list_types(&Manifest_type);
    const char *first = json_object_iter_key(json_object_iter(object));
    for (size_t i = 0, start = pick(types.count); i < types.count; i++) {
        const Type *type = types.items[(start + i) % types.count];
        for (size_t at = 0; type->kind == TYPE_RECORD && at < type->count; at++) {
            if (first && strcmp(type->fields[at].name, first) != 0)
                continue;
            const char *key = type->fields[pick(type->count)].name;
            json_object_set_new(object, key, new_value(donor, key));
            return;
        }
    }
}

static void mutate(json_t *root, json_t *donor) {
    Place place = choose(root, NULL);
    size_t kind = pick(8);
    if (!place.value)
        add_field(root, donor);
    else if (kind == 0 && place.key)
        json_object_del(place.parent, place.key);
    else if (kind == 0)
        json_array_remove(place.parent, place.index);
    else if (kind == 1 && place.key)
        add_field(place.parent, donor);
    else if (kind < 4 && !place.key)
        json_array_insert_new(place.parent, pick(json_array_size(place.parent)), json_deep_copy(place.value));
    else if (kind > 3 && json_is_number(place.value))
        put(place, new_number());
    else if (kind > 4 && json_is_string(place.value))
        put(place, changed_text(json_string_value(place.value)));
    else
        put(place, new_value(donor, place.key));
}

/* Returns 0, and leaves `out` alone, if it does not fit. */
static size_t write_out(const json_t *root, uint8_t *out, size_t most) {
    AUTO_FREE char *text = json_dumps(root, JSON_COMPACT);
    size_t size = text ? strlen(text) : 0;
    if (size == 0 || size > most)
        return 0;
    memcpy(out, text, size); /* NOLINT(bugprone-not-null-terminated-result) */
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    state = seed;
    json_auto_t *root = pick(32) ? json_loadb((const char *)data, size, 0, NULL) : NULL;
    for (size_t count = root ? 1 + pick(6) : 0; count > 0; count--)
        mutate(root, root);
    size_t written = write_out(root, data, most);
    return written ? written : LLVMFuzzerMutate(data, size, most);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second,
                                 size_t second_size, uint8_t *out, size_t most, unsigned seed) {
    state = seed;
    json_auto_t *root = json_loadb((const char *)first, first_size, 0, NULL);
    json_auto_t *donor = json_loadb((const char *)second, second_size, 0, NULL);
    for (size_t count = root && donor ? 1 + pick(6) : 0; count > 0; count--)
        mutate(root, donor);
    return write_out(root, out, most);
}
