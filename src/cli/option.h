/* A table of options, from which come parsing, variables, help and suggestions. The syntax is argparse's,
 * since torchrun's is. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/buffer.h"
#include "base/error.h"

enum {
    OPTION_TORCHRUN = 1 << 0, /* wins a prefix, and has a PET_ variable beside its HEELER_ one */
    OPTION_NO_VARIABLE = 1 << 1,
    OPTION_REPEATS = 1 << 2, /* every use counts, and not just the last */
    OPTION_NO_PET = 1 << 3,  /* torchrun's, but with no variable there */
};

/* What a command's setters fill. */
typedef struct Settings Settings;

/* A switch's setter is called only to turn it on. On failure, `error` says what is wrong with the value, in
 * words that can follow the option and the value. */
typedef int OptionSetter(Settings *settings, const char *value, Error *error);

typedef struct {
    const char *name;       /* without "--", spelled with "-" */
    const char *value_name; /* NULL for a switch */
    const char *fallback;   /* given to the setter if the user gave nothing; may be NULL */
    OptionSetter *set;
    const char *summary;
    unsigned flags;
    char letter; /* 0 for none */
} Option;

typedef struct {
    const char *title;
    const Option *options; /* ends with a row that has no name */
} OptionGroup;             /* a table of these ends with one that has no title */

enum {
    OPTIONS_ASK_FOR_HELP = 1
};

/* Reads the options from argv[1] up to the first other argument, whose index goes in `operand`. Then calls
 * the setters in the table's order, each with its flag, or else a variable, or else its fallback. Without
 * `reads_pet`, torchrun's variables are left to a torchrun further in. Returns
 * 0, OPTIONS_ASK_FOR_HELP or a negative errno. */
int options_parse(const OptionGroup *table, int argc, char **argv, Settings *settings, bool reads_pet,
                  int *operand, Error *error);

/* Finds an option by its name or a unique prefix, in either spelling. Failing that, suggests one. */
const Option *option_find(const OptionGroup *table, const char *name, Error *error);
const Option *option_find_letter(const OptionGroup *table, char letter);

/* These take a name that is spelled with "-". */
const Option *option_named(const OptionGroup *table, const char *name);

/* The closest option that is fewer than `limit` slips away, or NULL. Lowers `limit` to its distance. */
const Option *option_closest(const OptionGroup *table, const char *name, size_t *limit);
size_t option_slip_limit(const char *name);

typedef struct {
    char text[64];
} OptionVariable;

/* "HEELER_MAX_RESTARTS" and "PET_MAX_RESTARTS", or "" for an option that has none. The first wins. */
OptionVariable option_variable(const Option *option);
OptionVariable option_torchrun_variable(const Option *option);

void options_append_help(const OptionGroup *group, Buffer *out);

/* What -h and --help find, in any table. */
extern const Option OPTION_HELP;

/* The option after `option` in the table: the first after NULL, and NULL after the last. */
const Option *option_next(const OptionGroup *table, const Option *option);
