/* Describes a record once. The description gives its C struct, its JSON form and its schema:
 *
 *   #define EXIT_FIELDS(VALUE, LINK, _)       \
 *       VALUE(_, MaybeInteger, code, OPTIONAL) \
 *       LINK(_, Frame, place, OPTIONAL)
 *   RECORD(Exit, EXIT_FIELDS);
 *
 * VALUE holds a T, and LINK a counted pointer to a record that MODEL_NEW made; `_` passes on the
 * record's own name. A record owns its texts and
 * lists. All zeroes is a valid value of every type, in which nothing is set.
 *
 * A type that two files share goes in a header that model/types.c includes. One that a single file needs goes
 * in that file, after `#include "model/define.h"`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "model/numbers.h"

typedef enum {
    REQUIRED, /* input without it is refused */
    PROMISED, /* like ALWAYS, and since every release has written it, the schema requires it */
    ALWAYS,   /* written even if it is unset: as null, 0, false or [] */
    OPTIONAL, /* written only if it is set */
    INTERNAL, /* neither read nor written */
} Presence;

typedef enum {
    TYPE_FLAG,
    TYPE_INTEGER,
    TYPE_REAL,
    TYPE_TEXT,
    TYPE_ENUM,
    TYPE_MAYBE,
    TYPE_LINK,
    TYPE_LIST,
    TYPE_RANKS, /* a list that may be written as "0-3,8" */
    TYPE_KEYED, /* a list of records, written as an object whose keys are their first fields */
    TYPE_RECORD,
    TYPE_ROW,   /* a record that is written as an array */
    TYPE_UNION, /* a "type" that says which of its records follows */
} TypeKind;

/* How hard a text is searched for secrets. */
typedef enum {
    TEXT_CODE, /* names that the verdict reads, and most of a snapshot's size */
    TEXT_NAME,
    TEXT_FREE,
} TextKind;

typedef struct Type Type;

enum {
    MOST_FIELDS = 64 /* of a record */
};

typedef struct {
    const char *name;
    const Type *type;
    size_t offset;
    Presence presence;
    size_t name_length;
} Field;

struct Type {
    TypeKind kind;
    const char *name;
    size_t size;
    const Type *item;         /* of a list, a link or a maybe */
    size_t item_offset;       /* of a maybe */
    const Field *fields;      /* of a union: one for each tag, in order */
    const char *const *words; /* of an enum; NULL for a value that means "unset" */
    size_t count;             /* of `fields` or `words` */
    int64_t min, max;         /* a number outside these is refused when read, and clamped when written */
    TextKind text_kind;
    bool takes_lines; /* a text that may also be read from a list of its lines */
    bool folds;       /* a list of records that are much alike: see LAYOUT_WIRE */
};

#define LIST_OF(Item)        \
    struct {                 \
        typeof(Item) *items; \
        size_t count;        \
        size_t capacity;     \
    }

typedef LIST_OF(char) AnyList;

/* Frees what the value owns, and leaves it all zeroes. */
void value_release(const Type *type, void *value);

/* model/define.h makes this keep its arguments. */
#define MODEL_DEFINITION(...)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names of types

#define DESCRIBE(Name, ...)                                                                        \
    extern const Type Name##_type;                                                                 \
    MODEL_DEFINITION(const Type Name##_type = {.name = #Name, .size = sizeof(Name), __VA_ARGS__};) \
    __attribute__((unused)) static inline void Name##_release(Name *value) {                       \
        value_release(&Name##_type, value);                                                        \
    }                                                                                              \
    extern const Type Name##_type

#define INTEGER(Name, CType, least, most) \
    typedef CType Name;                   \
    DESCRIBE(Name, .kind = TYPE_INTEGER, .min = (least), .max = (most))

#define REAL(Name, least, most) \
    typedef double Name;        \
    DESCRIBE(Name, .kind = TYPE_REAL, .min = (least), .max = (most))

#define MAYBE(Name, Item) \
    typedef struct {      \
        bool known;       \
        Item value;       \
    } Name;               \
    DESCRIBE(Name, .kind = TYPE_MAYBE, .item = &Item##_type, .item_offset = offsetof(Name, value))

#define VALUE_LIST(Name, Item)  \
    typedef LIST_OF(Item) Name; \
    DESCRIBE(Name, .kind = TYPE_LIST, .item = &Item##_type)

/* Its items are never NULL. */
#define LINK_LIST(Name, Item, ...) \
    typedef LIST_OF(Item *) Name;  \
    DESCRIBE(Name, .kind = TYPE_LIST, .item = &Item##_link, __VA_ARGS__)

/* Where the item is a ROW, its second field stands alone after the key. */
#define KEYED_LIST(Name, Item)    \
    typedef LIST_OF(Item *) Name; \
    DESCRIBE(Name, .kind = TYPE_KEYED, .item = &Item##_link)

#define ENUM_CONSTANT(constant, word) constant,
#define ENUM_WORD(constant, word) word,

/* WORDS(WORD) lists WORD(CONSTANT, "word"). */
#define ENUM(Name, WORDS)    \
    typedef enum {           \
        WORDS(ENUM_CONSTANT) \
    } Name;                  \
    DESCRIBE_ENUM(Name, WORDS)

#define DESCRIBE_ENUM(Name, WORDS)                                                  \
    MODEL_DEFINITION(static const char *const Name##_words[] = {WORDS(ENUM_WORD)};) \
    DESCRIBE(Name, .kind = TYPE_ENUM, .words = Name##_words, .count = COUNT_OF(Name##_words))

#define VALUE_MEMBER(Record, T, name, presence) T name;
#define LINK_MEMBER(Record, T, name, presence) T *name;
#define VALUE_FIELD(Record, T, name, presence) \
    {#name, &T##_type, offsetof(Record, name), presence, sizeof #name - 1},
#define LINK_FIELD(Record, T, name, presence) \
    {#name, &T##_link, offsetof(Record, name), presence, sizeof #name - 1},

#define DESCRIBE_FIELDS(Name, type_kind, ...)                                                        \
    extern const Type Name##_type, Name##_link;                                                      \
    MODEL_DEFINITION(static const Field Name##_fields[] = {__VA_ARGS__};)                            \
    MODEL_DEFINITION(_Static_assert(COUNT_OF(Name##_fields) <= MOST_FIELDS, "too many fields");)     \
    MODEL_DEFINITION(                                                                                \
        const Type Name##_link = {.kind = TYPE_LINK, .size = sizeof(void *), .item = &Name##_type};) \
    DESCRIBE(Name, .kind = (type_kind), .fields = Name##_fields, .count = COUNT_OF(Name##_fields))

#define COMPOUND(Name, FIELDS, type_kind)       \
    typedef struct Name Name;                   \
    struct Name {                               \
        FIELDS(VALUE_MEMBER, LINK_MEMBER, Name) \
    };                                          \
    DESCRIBE_FIELDS(Name, type_kind, FIELDS(VALUE_FIELD, LINK_FIELD, Name))

#define RECORD(Name, FIELDS) COMPOUND(Name, FIELDS, TYPE_RECORD)
#define ROW(Name, FIELDS) COMPOUND(Name, FIELDS, TYPE_ROW)

#define CASE_CONSTANT(Union, constant, T, name) constant,
#define CASE_MEMBER(Union, constant, T, name) T name;
#define CASE_FIELD(Union, constant, T, name) \
    {#name, &T##_type, offsetof(Union, name), REQUIRED, sizeof #name - 1},

/* CASES(CASE, _) lists CASE(_, CONSTANT, Record, name). Its JSON is that record's, with "type": "name". */
#define UNION(Name, CASES)           \
    typedef enum {                   \
        CASES(CASE_CONSTANT, Name)   \
    } Name##Type;                    \
    typedef struct {                 \
        Name##Type type;             \
        union {                      \
            CASES(CASE_MEMBER, Name) \
        };                           \
    } Name;                          \
    DESCRIBE_FIELDS(Name, TYPE_UNION, CASES(CASE_FIELD, Name))

// NOLINTEND(bugprone-macro-parentheses)
