#include "worker/keep/repeats.h"

#include <string.h>
#include <sys/syscall.h>

#include "page/file_names.h"
#include "page/tree.h"

/* The longest, of the clock that dates files. */
#define CLOCK_TICK (10 * MILLISECOND)

static const char *const OF_WEIGHTS[] = {"ckpt", "checkpoint",   "model",  "weights", "best",
                                         "last", ".safetensors", "latest", ".distcp", NULL};
/* Data has such names too. */
static const char *const OF_TIMES[] = {"epoch", "step", "iter", "init", NULL};

/* In the file's name, or in its folder's. */
static bool has_word(const Situation *situation, const char *path, const char *const *words) {
    Path folder = path_parent(path);
    bool folder_tells = !path_is_within(situation->home, folder.text);
    for (; *words; words++)
        if (strcasestr(basename(path), *words) || (folder_tells && strcasestr(basename(folder.text), *words)))
            return true;
    return false;
}

static bool is_open_here(const SaveSlot *slot) {
    return slot->state == SAVE_OPEN && slot->pid == getpid();
}

bool repeats_are_joint(const Situation *situation, const char *path) {
    for (const SaveSlot *slot = situation->saves->slots; slot < situation->saves->slots + SAVE_SLOTS; slot++)
        if (is_open_here(slot) && (slot->kind == SAVE_JOINT || slot->kind == SAVE_BACKGROUND) &&
            *slot->path &&
            path_is_within(path, path_resolve(path_format("%.*s/.", SAVE_PATH_SIZE, slot->path).text).text))
            return true;
    return false;
}

bool repeats_are_under_way(const PulseSaves *saves) {
    for (const SaveSlot *slot = saves->slots; slot < saves->slots + SAVE_SLOTS; slot++)
        if (is_open_here(slot) && (slot->kind == SAVE_BACKGROUND ||
                                   (slot->kind != SAVE_SECTION && slot->tid != syscall(SYS_gettid))))
            return true;
    return false;
}

/* A file that is as it was at the kept step is what a calm run would have there, so it is safe to put back.
 * One that the failed attempt changed later, or that an edit would write differently, may be the data of the
 * loop that comes next, above all if it is NumPy's. */
bool repeats_cover(const Situation *situation, const char *path, const struct stat *status, bool is_saved) {
    bool is_named = is_saved || file_name_is_checkpoint(path);
    if (repeats_are_joint(situation, path))
        return true;
    if (!is_named && (file_name_is_log(path) || situation->leg == LEG_SETUP))
        return false;
    if (has_word(situation, path, OF_WEIGHTS))
        return true;
    bool is_timed = has_word(situation, path, OF_TIMES);
    if (!status)
        return is_named || is_timed;
    Nanos written_at = status->st_mtim.tv_sec * SECOND + status->st_mtim.tv_nsec;
    bool is_likely = is_timed || (is_named && !strstr(basename(path), ".np"));
    /* Within a tick of the copy, the file's time does not tell which came first. */
    bool is_as_kept =
        written_at < situation->copied_at + (is_likely || situation->leg >= LEG_AFTER ? CLOCK_TICK : 0);
    if (situation->leg >= LEG_AFTER)
        return is_as_kept || is_likely || S_ISLNK(status->st_mode);
    return is_as_kept && (is_timed || written_at >= situation->edited_at);
}

bool repeats_misname(const Situation *situation, const char *path) {
    return situation->leg == LEG_AFTER_PASS && strpbrk(basename(path), "0123456789") &&
           !strstr(path, "/.cache/");
}
