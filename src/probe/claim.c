#include "probe/claim.h"

#include <elf.h>
#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "base/string_list.h"
#include "base/text.h"
#include "probe/linker.h"

#define MAX_VARIABLES 8192
#define MAX_VARIABLE 256 /* those of interest are short */
#define MAX_ENVIRONMENT ((size_t)8 << 20)

static const struct {
    const char *rank;
    const char *local_rank;
    const char *world_size;
} SCHEMES[] = {
    {"RANK", "LOCAL_RANK", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE"},
    {"SLURM_PROCID", "SLURM_LOCALID", "SLURM_NTASKS"},
    {"LOCAL_RANK", "LOCAL_RANK", "WORLD_SIZE"}, /* Lightning; the two ranks agree on the first node alone */
};

static int64_t number_in(const StringList *environment, const char *name) {
    const char *text = environment_get(environment, name);
    int64_t number;
    return text && text_parse_integer(text, 0, INT_MAX, &number) == 0 ? number : -1;
}

static json_t *claim_in(const StringList *environment) {
    size_t schemes = COUNT_OF(SCHEMES) - (number_in(environment, "NODE_RANK") > 0);
    for (size_t i = 0; i < schemes; i++) {
        if (number_in(environment, SCHEMES[i].rank) < 0)
            continue;
        const char *run = environment_get(environment, "TORCHELASTIC_RUN_ID");
        json_t *claim = json_object();
        json_set_integer(claim, "rank", number_in(environment, SCHEMES[i].rank));
        json_set_integer(claim, "local_rank", number_in(environment, SCHEMES[i].local_rank));
        json_set_integer(claim, "world_size", number_in(environment, SCHEMES[i].world_size));
        json_set_integer(claim, "scheme", (int64_t)i);
        json_set_text(claim, "run", run ? run : "");
        return claim;
    }
    return NULL;
}

static json_t *initial_claim(const Target *target) {
    AUTO_BUFFER Buffer block = {0};
    (void)file_read(target_path(target, "environ").text, MAX_ENVIRONMENT, &block);
    AUTO(string_list_release) StringList environment = {0};
    for (size_t at = 0; at < block.length && environment.count < MAX_VARIABLES;
         at += strlen(block.data + at) + 1)
        string_list_add(&environment, block.data + at);
    return claim_in(&environment);
}

/* /proc shows only what a process started with, and the workers of mp.spawn set their RANK themselves. */
static json_t *current_claim(const Target *target) {
    LoadedObject library;
    if (!target->memory ||
        !linker_find_object(target->memory, target_auxiliary(target, AT_PHDR),
                            target_auxiliary(target, AT_PHNUM), "libc.so", "environ", &library))
        return NULL;
    uint64_t list = memory_word(target->memory, linker_symbol(target->memory, &library, "environ"));
    AUTO(string_list_release) StringList environment = {0};
    for (uint64_t i = 0, entry; i < MAX_VARIABLES && (entry = memory_word(target->memory, list + 8 * i));
         i++) {
        AUTO_BUFFER Buffer variable = {0};
        if (memory_string(target->memory, entry, MAX_VARIABLE, &variable))
            string_list_add(&environment, buffer_text(&variable));
    }
    return claim_in(&environment);
}

json_t *claim_read(const Target *target) {
    json_auto_t *initial = initial_claim(target);
    json_auto_t *current = current_claim(target);
    json_t *claim = json_incref(current ? current : initial);
    if (claim)
        json_set_flag(claim, "initial", json_equal(claim, initial));
    return claim;
}
