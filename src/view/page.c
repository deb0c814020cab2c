/* The data goes into the page as JSON, and the scripts show it through textContent alone. The page's policy
 * lets nothing run or load but its own script and style. */
#include "view/page.h"

#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

/* With no "<" in it, the data cannot end its element or open a comment. */
static void append_data(Buffer *out, const char *data) {
    for (const char *at = data; *at;) {
        size_t length = strcspn(at, "<");
        buffer_append(out, at, length);
        buffer_append_text(out, at[length] ? "\\u003c" : "");
        at += length + (at[length] != '\0');
    }
}

static void append_text(Buffer *out, const char *text) {
    for (const char *at = text; *at; at++)
        buffer_printf(out, *at == '<' || *at == '&' ? "&#%d;" : "%c", *at);
}

static void append_hash(Buffer *out, const char *text) {
    unsigned char hash[crypto_hash_sha256_BYTES];
    char base64[sodium_base64_ENCODED_LEN(sizeof hash, sodium_base64_VARIANT_ORIGINAL)];
    crypto_hash_sha256(hash, (const unsigned char *)text, strlen(text));
    buffer_printf(
        out, "'sha256-%s'",
        sodium_bin2base64(base64, sizeof base64, hash, sizeof hash, sodium_base64_VARIANT_ORIGINAL));
}

static void fill_slot(Buffer *out, const char *slot, const Page *page) {
    if (text_starts_with(slot, "{{style}}"))
        buffer_append_text(out, page->style);
    else if (text_starts_with(slot, "{{style-hash}}"))
        append_hash(out, page->style);
    else if (text_starts_with(slot, "{{script}}"))
        buffer_append_text(out, page->script);
    else if (text_starts_with(slot, "{{script-hash}}"))
        append_hash(out, page->script);
    else if (text_starts_with(slot, "{{text}}"))
        append_text(out, page->text);
    else if (text_starts_with(slot, "{{data}}"))
        append_data(out, page->data);
}

void page_fill(Buffer *out, const Page *page) {
    const char *at = page->markup;
    for (const char *slot; (slot = strstr(at, "{{")); at = strstr(slot, "}}") + strlen("}}")) {
        buffer_append(out, at, (size_t)(slot - at));
        fill_slot(out, slot, page);
    }
    buffer_append_text(out, at);
}

bool page_may_replace(const Buffer *start, const char *title) {
    AUTO_FREE char *line = xformat("\n<title>%s</title>\n", title);
    const char *text = buffer_text(start);
    return start->length == 0 || (text_starts_with(text, "<!doctype html>\n") && strstr(text, line));
}
