#include "agent/secrets.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

enum {
    SHORTEST_SECRET = 6, /* anything shorter is a setting, such as "true" */
    /* Output and messages are cut to length and split into lines, so a part of a secret counts as well. */
    SHORTEST_PART = 12,
    /* The verdict reads the names of files and functions, so a password like "worker" must leave them be. */
    SHORTEST_IN_NAMES = 16,
    MOST_SECRETS = 1024,
    FILTER_BITS_LOG = 18,
    DEEPEST = 128,
};

static const char *const SECRET_ENDINGS[] = {"token",      "secret",     "secrets",     "password", "passwd",
                                             "passphrase", "credential", "credentials", "apikey",   "cookie",
                                             "webhook",    "accesskey",  "privatekey",  "secretkey"};
static const char *const SECRET_WORDS[] = {"key", "keys", "pass", "pwd", "pat", "auth", "jwt", "dsn", "sas"};
static const char *const PLACE_WORDS[] = {"file", "path", "dir", "sock"};
static const char *const FREE_TEXT_KEYS[] = {"output", "error",   "command",   "source",
                                             "target", "problem", "waits_for", "last_set"};

static bool is_among(const char *word, const char *const *list, size_t count,
                     bool (*matches)(const char *, const char *)) {
    for (size_t i = 0; i < count; i++)
        if (matches(word, list[i]))
            return true;
    return false;
}

/* HF_TOKEN, PGPASSWORD and --api-key, but not TOKENIZERS_PARALLELISM, --max-tokens or SSH_AUTH_SOCK. */
static bool is_secret_name(const char *name, size_t length) {
    AUTO_FREE char *words = xstrndup(name, length);
    for (char *c = words; *c; c++)
        *c = (char)(isalpha((unsigned char)*c) ? tolower((unsigned char)*c) : ' ');
    if (text_equal(words, "pwd"))
        return false;
    bool secret = false;
    for (char *rest = words, *word; (word = strsep(&rest, " "));) {
        if (is_among(word, PLACE_WORDS, COUNT_OF(PLACE_WORDS), text_equal))
            secret = false;
        secret |= is_among(word, SECRET_ENDINGS, COUNT_OF(SECRET_ENDINGS), text_ends_with) ||
                  is_among(word, SECRET_WORDS, COUNT_OF(SECRET_WORDS), text_equal);
    }
    return secret;
}

static size_t filter_bit(const char *bytes) {
    uint64_t run = 0;
    memcpy(&run, bytes, SHORTEST_SECRET);
    return (size_t)(run * UINT64_C(0x9E3779B97F4A7C15) >> (64 - FILTER_BITS_LOG));
}

static void add_value(Secrets *secrets, const char *bytes, size_t length) {
    if (length < SHORTEST_SECRET || secrets->values.count >= MOST_SECRETS)
        return;
    AUTO_BUFFER Buffer value = {0};
    text_append_utf8(&value, bytes, length);
    for (size_t i = 0; i < secrets->values.count; i++)
        if (text_equal(secrets->values.items[i], value.data))
            return;
    string_list_add(&secrets->values, value.data);
    if (!secrets->filter)
        secrets->filter = xcalloc((size_t)1 << (FILTER_BITS_LOG - 6), sizeof *secrets->filter);
    for (size_t at = 0; at + SHORTEST_SECRET <= value.length; at++) {
        size_t bit = filter_bit(value.data + at);
        secrets->filter[bit / 64] |= UINT64_C(1) << bit % 64;
    }
}

/* The password of scheme://user:password@host, or the token of scheme://token@host. */
static void add_url_passwords(Secrets *secrets, const char *text) {
    while ((text = strstr(text, "://"))) {
        text += strlen("://");
        const char *end = memrchr(text, '@', strcspn(text, "/ \n"));
        const char *colon = end ? memchr(text, ':', (size_t)(end - text)) : NULL;
        if (colon)
            add_value(secrets, colon + 1, (size_t)(end - colon - 1));
        else if (end && end - text >= SHORTEST_IN_NAMES)
            add_value(secrets, text, (size_t)(end - text));
    }
}

static void add_named(Secrets *secrets, const char *name, size_t name_length, const char *value) {
    bool names_a_file = value[0] == '/' && strchr(value, '.');
    if (!names_a_file && is_secret_name(name, name_length))
        add_value(secrets, value, strlen(value));
}

/* Words such as NAME=VALUE, --name=VALUE and --name VALUE. */
static void add_words(Secrets *secrets, char *const *words) {
    for (; words && *words; words++) {
        const char *word = words[0];
        size_t name_length = strcspn(word, "= ");
        if (word[name_length] == '=')
            add_named(secrets, word, name_length, word + name_length + 1);
        else if (word[0] == '-' && words[1] && words[1][0] != '-')
            add_named(secrets, word, name_length, words[1]);
        add_url_passwords(secrets, word);
    }
}

void secrets_collect(Secrets *secrets, char *const *environment, char *const *arguments, const char *token) {
    if (token)
        add_value(secrets, token, strlen(token));
    add_words(secrets, environment);
    add_words(secrets, arguments);
}

void secrets_release(Secrets *secrets) {
    string_list_release(&secrets->values);
    free(secrets->filter);
    *secrets = (Secrets){0};
}

/* How many bytes at the start of `text` belong to a secret. */
static size_t match(const Secrets *secrets, const char *text, size_t left, bool is_free_text) {
    size_t bit = filter_bit(text);
    if (!(secrets->filter[bit / 64] >> bit % 64 & 1))
        return 0;
    size_t longest = 0;
    for (size_t i = 0; i < secrets->values.count; i++) {
        const char *value = secrets->values.items[i];
        size_t length = strlen(value);
        size_t part = is_free_text ? MIN(length, SHORTEST_PART) : length;
        if ((is_free_text || length >= SHORTEST_IN_NAMES) && part <= left &&
            memmem(value, length, text, part))
            longest = MAX(longest, part);
    }
    return longest;
}

/* Returns a new string, or NULL where the text holds no secret. */
static json_t *redacted(const Secrets *secrets, const char *text, bool is_free_text) {
    AUTO_BUFFER Buffer out = {0};
    size_t length = strlen(text);
    size_t hidden_until = 0;
    for (size_t at = 0; secrets->filter && at + SHORTEST_SECRET <= length; at++) {
        size_t matched = match(secrets, text + at, length - at, is_free_text);
        if (!matched)
            continue;
        if (!out.length || at > hidden_until) {
            buffer_append(&out, text + hidden_until, at - hidden_until);
            buffer_append_text(&out, REDACTED);
        }
        hidden_until = MAX(hidden_until, at + matched);
    }
    if (!out.length)
        return NULL;
    buffer_append_text(&out, text + hidden_until);
    return json_text(out.data);
}

static void redact_value(const Secrets *secrets, json_t *value, bool is_free_text, int depth) {
    if (json_is_string(value)) {
        json_auto_t *clean = redacted(secrets, json_string_value(value), is_free_text);
        if (clean)
            json_string_set(value, json_string_value(clean));
    }
    size_t i;
    const char *key;
    json_t *inner;
    if (depth > DEEPEST)
        return;
    json_array_foreach (value, i, inner)
        redact_value(secrets, inner, is_free_text, depth + 1);
    json_object_foreach (value, key, inner) {
        bool is_section_name = text_equal(key, "name") && json_object_get(value, "elapsed_s");
        redact_value(secrets, inner,
                     is_section_name || is_among(key, FREE_TEXT_KEYS, COUNT_OF(FREE_TEXT_KEYS), text_equal),
                     depth + 1);
    }
}

static void add_command(Secrets *secrets, const char *command) {
    AUTO_FREE char *copy = xstrdup(command);
    AUTO(string_list_release) StringList words = {0};
    for (char *rest = copy, *word; (word = strsep(&rest, " \t\n'\""));)
        if (*word)
            string_list_add(&words, word);
    add_words(secrets, words.items);
}

void secrets_redact(const Secrets *secrets, json_t *document) {
    AUTO(secrets_release) Secrets on_command_lines = {0};
    size_t i, j;
    const json_t *rank, *process;
    json_array_foreach (json_object_get(document, "ranks"), i, rank)
        json_array_foreach (json_object_get(rank, "processes"), j, process)
            add_command(&on_command_lines, json_get_text(process, "command", ""));
    if (secrets->filter)
        redact_value(secrets, document, true, 0);
    if (on_command_lines.filter)
        redact_value(&on_command_lines, document, true, 0);
}

void secrets_redact_keys(const Secrets *secrets, json_t *object) {
    json_auto_t *original = json_copy(object);
    const char *key;
    json_t *value;
    json_object_foreach (original, key, value) {
        json_auto_t *clean = redacted(secrets, key, true);
        if (!clean)
            continue;
        json_object_del(object, key);
        json_object_set(object, json_string_value(clean), value);
    }
}
