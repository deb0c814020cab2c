#include "core/verdict/ledger.h"

static int64_t *entry_of(Map *ledger, int64_t initial, Key key) {
    size_t count = ledger->values.count;
    ledger->type = &Integer_type;
    int64_t *number = map_entry(ledger, key);
    if (ledger->values.count > count)
        *number = initial;
    return number;
}

int64_t *ledger_at(Map *ledger, int64_t initial, const char *format, ...) {
    AUTO_BUFFER Buffer key = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&key, format, arguments);
    va_end(arguments);
    return entry_of(ledger, initial, key_of_text(buffer_text(&key)));
}

int ledger_number_of(Map *ledger, Key key) {
    return (int)*entry_of(ledger, (int64_t)ledger->values.count, key);
}
