#include "worker/keep/repeats.h"

#include <regex.h>
#include <string.h>
#include <sys/syscall.h>

#include "page/file_names.h"
#include "page/tree.h"

static bool speaks_of_weights(const char *name) {
    static regex_t pattern;
    static bool is_compiled;
    is_compiled =
        is_compiled ||
        regcomp(&pattern,
                "(^|[^[:alpha:]])((ckpt|checkpoint|model|weight|best|last|latest|init)s?([^[:alpha:]]|$)"
                "|(epoch|step)[-_=]?[0-9])",
                REG_EXTENDED | REG_ICASE | REG_NOSUB) == 0;
    return is_compiled && regexec(&pattern, name, 0, NULL, 0) == 0;
}

/* Scripts put data in their checkpoints' folder too, mostly ahead of a loop. */
static bool is_named_for_weights(const Situation *situation, const char *path, Manner manner) {
    Path folder = path_parent(path);
    bool folder_tells = (situation->leg == LEG_AFTER || manner == WITH_A_CHECKPOINT) &&
                        !path_is_within(situation->home, folder.text);
    return speaks_of_weights(basename(path)) || (folder_tells && speaks_of_weights(basename(folder.text)));
}

static bool is_open_here(const SaveSlot *slot) {
    return slot->state == SAVE_OPEN && slot->pid == getpid();
}

/* Whether a call that writes a checkpoint of several files is under way in the path's folder. */
static bool is_joint(const Situation *situation, const char *path) {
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

/* Put back beside the new index, such a shard would look whole. */
static bool is_torn_shard(const char *path) {
    Path folder = path_parent(path);
    return strstr(basename(path), ".distcp") &&
           access(path_format("%s/.metadata", folder.text).text, F_OK) < 0 &&
           access(path_format("%s/__0.metadata", folder.text).text, F_OK) < 0;
}

/* A file that is as it was at the kept step is what a calm run would have there. But the new version may be
 * the data of the loop that comes next, from an edit or from inputs that nothing shows to have changed. So it
 * is discarded only after a finished loop, and both versions are kept elsewhere. */
Stashed repeats_judge(const Situation *situation, const char *path, const struct stat *status,
                      Manner manner) {
    if (is_joint(situation, path))
        return is_torn_shard(path) ? STASHED_NOTHING : STASHED_FILE;
    bool is_checkpoint = manner != BY_ANY_CALL || file_name_is_checkpoint(path);
    if (!is_checkpoint && (situation->leg != LEG_AFTER || file_name_is_log(path)))
        return STASHED_NOT;
    bool is_weights = is_named_for_weights(situation, path, manner);
    /* An empty file holds no work, and may be a lock, which must stay the same file. */
    if (!status || (!status->st_size && S_ISREG(status->st_mode) && manner != WITH_A_CHECKPOINT))
        return is_checkpoint || is_weights ? STASHED_NOTHING : STASHED_NOT;
    const Times *times = &situation->times;
    Nanos written_at = status->st_mtim.tv_sec * SECOND + status->st_mtim.tv_nsec;
    /* A loop may fit in one tick of the files' clock. The top of a turn then gets data rather than saves. */
    bool is_as_kept = written_at < times->copied_at ||
                      (written_at <= times->entered_at && (situation->leg != LEG_INSIDE || is_weights));
    if (is_as_kept && (is_weights || written_at >= times->edited_at))
        return situation->leg == LEG_AFTER ? STASHED_FILE : STASHED_DISPUTED;
    if (is_as_kept ? situation->leg == LEG_AFTER : is_weights && situation->leg != LEG_INSIDE)
        return STASHED_DISPUTED;
    return is_checkpoint ? STASHED_OUTDATED : STASHED_NOT;
}
