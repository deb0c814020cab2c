/* Finds options in a table, and describes them. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/option.h"

enum {
    LONGEST_NAME = 48,
    HELP_COLUMN = 32
};

const Option OPTION_HELP = {.name = "help", .letter = 'h', .flags = OPTION_TORCHRUN | OPTION_NO_VARIABLE};

const Option *option_next(const OptionGroup *table, const Option *option) {
    if (!option)
        return table->options;
    if (option[1].name)
        return option + 1;
    for (; table->title; table++)
        for (const Option *row = table->options; row->name; row++)
            if (row == option)
                return table[1].options;
    return NULL;
}

const Option *option_find_letter(const OptionGroup *table, char letter) {
    for (const Option *option = NULL; (option = option_next(table, option));)
        if (option->letter == letter)
            return option;
    return letter == OPTION_HELP.letter ? &OPTION_HELP : NULL;
}

/* Levenshtein's distance, with a swap of neighbours as one edit. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    size_t cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
    if (a_length > LONGEST_NAME || b_length > LONGEST_NAME)
        return LONGEST_NAME;
    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t added_or_dropped = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            cost[i][j] = MIN(added_or_dropped, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[a_length][b_length];
}

/* Smaller is closer. The end of a name, or a mistyped prefix, is a little further than a whole name. */
static size_t distance_to(const Option *option, const char *name) {
    size_t length = strlen(name);
    size_t full_length = strlen(option->name);
    size_t whole = edit_distance(name, length, option->name, full_length);
    size_t start = edit_distance(name, length, option->name, MIN(length, full_length)) + 1;
    size_t inside = length >= 4 && text_ends_with(option->name, name) ? 1 : LONGEST_NAME;
    return MIN(whole, MIN(start, inside));
}

size_t option_slip_limit(const char *name) {
    return strlen(name) < 4 ? 0 : strlen(name) / 3 + 2;
}

const Option *option_closest(const OptionGroup *table, const char *name, size_t *limit) {
    const Option *closest = NULL;
    for (const Option *option = NULL; (option = option_next(table, option));) {
        size_t distance = distance_to(option, name);
        if (distance < *limit) {
            closest = option;
            *limit = distance;
        }
    }
    return closest;
}

static void explain_unknown(const OptionGroup *table, const char *typed, const char *name, Error *error) {
    const Option *closest = option_closest(table, name, &(size_t){option_slip_limit(name)});
    if (closest)
        error_set(error, -EINVAL, "--%.100s is not an option. Did you mean --%s?", typed, closest->name);
    else
        error_set(error, -EINVAL,
                  "--%.100s is not an option. --help lists them; the script's own go after its name", typed);
}

/* Returns how many options of one origin start with `prefix`, and lists them. */
static size_t match_prefix(const OptionGroup *table, const char *prefix, unsigned origin,
                           const Option **match, Buffer *names) {
    size_t count = 0;
    for (const Option *option = NULL; (option = option_next(table, option));)
        if ((option->flags & OPTION_TORCHRUN) == origin && text_starts_with(option->name, prefix)) {
            buffer_printf(names, "%s--%s", count++ ? ", " : "", option->name);
            *match = option;
        }
    return count;
}

const Option *option_named(const OptionGroup *table, const char *name) {
    for (const Option *option = NULL; (option = option_next(table, option));)
        if (text_equal(option->name, name))
            return option;
    return NULL;
}

const Option *option_find(const OptionGroup *table, const char *name, Error *error) {
    AUTO_FREE char *dashed = xstrdup(name);
    for (char *c = dashed; (c = strchr(c, '_'));)
        *c = '-';
    if (*dashed && text_starts_with(OPTION_HELP.name, dashed))
        return &OPTION_HELP;
    const Option *match = option_named(table, dashed);
    if (match)
        return match;

    AUTO_BUFFER Buffer names = {0};
    size_t count = *dashed ? match_prefix(table, dashed, OPTION_TORCHRUN, &match, &names) : 0;
    if (count == 0 && *dashed)
        count = match_prefix(table, dashed, 0, &match, &names);
    if (count == 1)
        return match;
    if (count > 1)
        error_set(error, -EINVAL, "--%s could be any of %s", name, buffer_text(&names));
    else
        explain_unknown(table, name, dashed, error);
    return NULL;
}

static OptionVariable variable_with(const char *prefix, const Option *option) {
    OptionVariable variable = {""};
    if (option->flags & OPTION_NO_VARIABLE)
        return variable;
    (void)snprintf(variable.text, sizeof variable.text, "%s_%s", prefix, option->name);
    for (char *c = variable.text; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    return variable;
}

OptionVariable option_variable(const Option *option) {
    return variable_with("HEELER", option);
}

OptionVariable option_torchrun_variable(const Option *option) {
    bool has_one = (option->flags & (OPTION_TORCHRUN | OPTION_NO_PET)) == OPTION_TORCHRUN;
    return has_one ? variable_with("PET", option) : (OptionVariable){""};
}

static void append_option_help(const Option *option, Buffer *out) {
    AUTO_BUFFER Buffer usage = {0};
    if (option->letter)
        buffer_printf(&usage, "-%c, ", option->letter);
    buffer_printf(&usage, "--%s", option->name);
    if (option->value_name)
        buffer_printf(&usage, " %s", option->value_name);
    buffer_printf(out, "  %-*s %s", HELP_COLUMN, buffer_text(&usage), option->summary);
    if (option->fallback)
        buffer_printf(out, " [%s]", option->fallback);
    buffer_append_text(out, "\n");
}

void options_append_help(const OptionGroup *group, Buffer *out) {
    buffer_printf(out, "\n%s:\n", group->title);
    for (const Option *option = group->options; option->name; option++)
        append_option_help(option, out);
}
