#include "node/probe/command.h"

#include <pthread.h>
#include <sodium.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/text.h"
#include "core/secret/secrets.h"
#include "core/secret/shape.h"
#include "model/map.h"
#include "node/probe/environment.h"

#define MOST_WORDS_SHOWN 5
#define LONGEST_WORD_SHOWN 512
#define MOST_HARMLESS 4096
#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+-"

/* A script, a module or a subcommand. After any other flag may come a password. */
static bool tells_what_runs(const char *word) {
    if (word[0] == '-')
        return word[1] && strchr("cemux", word[1]) && !word[2];
    const char *name = path_base_name(word);
    size_t length = strlen(word);
    return length <= LONGEST_WORD_SHOWN && strspn(word, PLAIN) == length &&
           !secret_looks_random((Slice){name, strlen(name)});
}

/* As in `aws configure set aws_secret_access_key VALUE`. */
static bool announces_secret(const char *word) {
    return !strpbrk(word, "./") && secret_rate_name((Slice){word, strlen(word)}) != NAME_HARMLESS;
}

static char *shorten(const StringList *words) {
    AUTO_BUFFER Buffer text = {0};
    buffer_printf(&text, "%.*s", LONGEST_WORD_SHOWN, words->items[0]);
    size_t shown = 1;
    for (; shown < MIN(words->count, MOST_WORDS_SHOWN) && tells_what_runs(words->items[shown]) &&
           !announces_secret(words->items[shown - 1]);
         shown++)
        buffer_printf(&text, " %s", words->items[shown]);
    buffer_append_text(&text, shown < words->count ? " ..." : "");
    return text_new(text.data);
}

/* Under a key that ends with this process, so that nobody can try guesses at the rest of the line. */
static int64_t identify(const StringList *words) {
    crypto_generichash_state state;
    const unsigned char *key =
        (const unsigned char *)getauxval(AT_RANDOM); // NOLINT(performance-no-int-to-ptr)
    uint32_t hash[crypto_generichash_BYTES_MIN / sizeof(uint32_t)];
    crypto_generichash_init(&state, key, crypto_generichash_KEYBYTES_MIN, sizeof hash);
    for (size_t i = 0; i < words->count; i++)
        crypto_generichash_update(&state, (const unsigned char *)words->items[i],
                                  strlen(words->items[i]) + 1);
    crypto_generichash_final(&state, (unsigned char *)hash, sizeof hash);
    return hash[0];
}

/* A job's processes have nearly the same variables, and searching them is a sixth of a capture's work. */
static void add_variable(Secrets *secrets, char *variable) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Map harmless = {.type = &Flag_type};
    pthread_mutex_lock(&lock);
    bool is_known = map_find(&harmless, key_of_text(variable)) != NULL;
    pthread_mutex_unlock(&lock);
    if (is_known)
        return;
    AUTO(secrets_release) Secrets found = {0};
    secrets_add_words(&found, (char *[]){variable, NULL});
    for (size_t i = 0; i < found.values.count; i++)
        secrets_add(secrets, found.values.items[i]);
    pthread_mutex_lock(&lock);
    if (found.values.count == 0 && harmless.values.count < MOST_HARMLESS)
        (void)map_entry(&harmless, key_of_text(variable));
    pthread_mutex_unlock(&lock);
}

void command_describe(const Target *target, SeenProcess *process) {
    AUTO(string_list_release) StringList words = {0};
    AUTO(string_list_release) StringList environment = {0};
    environment_read_arguments(target, &words);
    environment_read_initial(target, &environment);
    environment_read_current(target, &environment);
    if (words.count > 0) {
        process->command = shorten(&words);
        SET_KNOWN(process->command_id, identify(&words));
    }
    AUTO(secrets_release) Secrets secrets = {0};
    secrets_add_words(&secrets, words.items);
    for (size_t i = 0; i < environment.count; i++)
        add_variable(&secrets, environment.items[i]);
    for (size_t i = 0; i < secrets.values.count; i++)
        LIST_ADD(process->secrets, text_new(secrets.values.items[i]));
}
