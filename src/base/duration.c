#include "base/duration.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/number.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static const struct {
    const char *name;
    Nanos size;
} UNITS[] = {
    {"ms", MILLISECOND}, {"s", SECOND},      {"sec", SECOND},     {"secs", SECOND}, {"second", SECOND},
    {"seconds", SECOND}, {"m", MINUTE},      {"min", MINUTE},     {"mins", MINUTE}, {"minute", MINUTE},
    {"minutes", MINUTE}, {"h", HOUR},        {"hr", HOUR},        {"hour", HOUR},   {"hours", HOUR},
    {"d", 24 * HOUR},    {"day", 24 * HOUR}, {"days", 24 * HOUR},
};

static const char *skip_spaces(const char *text) {
    return text + strspn(text, " \t");
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* Not strtod, which follows the locale of the program that libheeler is in. */
static bool read_number(const char **text, double *number) {
    const char *at = *text;
    bool has_digit = false;
    for (*number = 0; is_digit(*at); at++, has_digit = true)
        *number = *number * 10 + (*at - '0');
    if (*at == '.') {
        double weight = 1;
        for (at++; is_digit(*at); at++, has_digit = true) {
            weight /= 10;
            *number += weight * (*at - '0');
        }
    }
    *text = skip_spaces(at);
    return has_digit;
}

static Nanos read_unit(const char **text) {
    size_t length = strspn(*text, LETTERS);
    for (size_t i = 0; i < COUNT_OF(UNITS); i++) {
        if (strlen(UNITS[i].name) == length && strncasecmp(*text, UNITS[i].name, length) == 0) {
            *text = skip_spaces(*text + length);
            return UNITS[i].size;
        }
    }
    return 0;
}

int duration_parse(const char *text, Nanos *duration) {
    text = skip_spaces(text);
    if (strncasecmp(text, "off", 3) == 0 && !*skip_spaces(text + 3)) {
        *duration = 0;
        return 0;
    }
    bool negative = *text == '-';
    text += negative || *text == '+';

    double total = 0;
    Nanos previous_unit = NEVER;
    do {
        double number;
        if (!read_number(&text, &number))
            return -EINVAL;
        /* A bare number means seconds, but "1h30" could mean two things. */
        Nanos unit = !*text && previous_unit == NEVER ? SECOND : read_unit(&text);
        if (unit == 0 || unit >= previous_unit)
            return -EINVAL;
        total += number * (double)unit;
        previous_unit = unit;
    } while (*text);

    if (!negative && total > (double)DURATION_MAX)
        return -ERANGE;
    *duration = negative ? 0 : (Nanos)number_round(total);
    return 0;
}

DurationText duration_format(Nanos duration) {
    DurationText out;
    duration = MIN(duration, NEVER - SECOND); /* leaves room to round up */
    long long tenths = (duration + SECOND / 20) / (SECOND / 10);
    long long seconds = (duration + SECOND / 2) / SECOND;
    long long minutes = (seconds + 30) / 60;
    if (duration < SECOND - MILLISECOND / 2)
        (void)snprintf(out.text, sizeof out.text, "%lld ms",
                       (long long)((duration + MILLISECOND / 2) / MILLISECOND));
    else if (tenths < 100 && tenths % 10)
        (void)snprintf(out.text, sizeof out.text, "%lld.%lld s", tenths / 10, tenths % 10);
    else if (seconds < 300)
        (void)snprintf(out.text, sizeof out.text, "%lld s", seconds);
    else if (minutes < 120)
        (void)snprintf(out.text, sizeof out.text, "%lld min", minutes);
    else if (minutes % 60 == 0)
        (void)snprintf(out.text, sizeof out.text, "%lld h", minutes / 60);
    else
        (void)snprintf(out.text, sizeof out.text, "%d h %d min", (int)(minutes / 60), (int)(minutes % 60));
    return out;
}
