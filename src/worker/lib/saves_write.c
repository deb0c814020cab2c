#include "worker/lib/saves_write.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "page/file_names.h"
#include "worker/strike/strike.h"

#define GATE_POLL_MILLISECONDS 10
/* A series of numbered files that is both this old and this long is the script's output, and no checkpoint.
 */
#define LONGEST_SERIES (20 * SECOND)
#define MOST_FILES 64
#define MOST_CHECKPOINT_FILES 4096

static int32_t own_tid(void) {
    return (int32_t)syscall(SYS_gettid);
}

static size_t slots_used(const PulseSaves *saves) {
    uint32_t used = saves->slots_used;
    return MIN(used, SAVE_SLOTS);
}

bool saves_are_named_by(const char *name) {
    static const char *const WORDS[] = {"save",   "saving", "checkpoint", "ckpt",   "snapshot",
                                        "upload", "dump",   "persist",    "export", "write"};
    for (; *name; name++)
        for (size_t i = 0; i < COUNT_OF(WORDS); i++)
            if ((*name | ' ') == WORDS[i][0] && strncasecmp(name, WORDS[i], strlen(WORDS[i])) == 0)
                return true;
    return false;
}

static void copy_absolute(char out[SAVE_PATH_SIZE], const char *path) {
    size_t length = 0;
    if (*path && *path != '/' && !strstr(path, "://") && getcwd(out, SAVE_PATH_SIZE / 2)) {
        length = strlen(out);
        out[length++] = '/';
        path += strncmp(path, "./", 2) == 0 ? 2 : 0;
    }
    (void)snprintf(out + length, SAVE_PATH_SIZE - length, "%s", path);
}

static uint64_t hash_without_digits(const char *path) {
    char rest[SAVE_PATH_SIZE];
    size_t length = 0;
    for (; *path && length < sizeof rest - 1; path++)
        if (*path < '0' || *path > '9')
            rest[length++] = *path;
    rest[length] = '\0';
    return pulse_hash(rest);
}

static bool has_mark(const PulseSaves *saves, uint64_t mark) {
    uint32_t count = saves->mark_count;
    for (size_t i = 0; i < MIN(count, SAVE_PARTS); i++)
        if (saves->marks[i] == mark)
            return true;
    return false;
}

static void add_mark(PulseSaves *saves, uint64_t mark) {
    if (!has_mark(saves, mark))
        saves->marks[saves->mark_count++ % SAVE_PARTS] = mark;
}

static bool is_in_a_section(const PulseSections *sections) {
    uint32_t used = sections->threads_used;
    int32_t tid = used ? own_tid() : 0;
    for (size_t i = 0; i < MIN(used, SECTION_THREADS); i++)
        for (size_t j = 0; sections->threads[i].tid == tid && j < SECTION_SLOTS; j++)
            if (sections->threads[i].slots[j].entered)
                return true;
    return false;
}

bool saves_include_file(const PulsePage *page, const char *path) {
    if (file_name_is_checkpoint(path) || has_mark(&page->saves, pulse_hash(path)))
        return true;
    /* Before the first step, nothing would tell a file that is written for as long as the script runs. */
    return (pulse_strides(&page->progress) || is_in_a_section(&page->sections)) && !file_name_is_log(path);
}

static SaveSlot *take_slot(PulseSaves *saves, uint32_t state) {
    for (uint32_t i = 0; i < SAVE_SLOTS; i++) {
        uint32_t expected = state;
        if (!atomic_compare_exchange_strong(&saves->slots[i].state, &expected, SAVE_TAKEN))
            continue;
        uint32_t used = saves->slots_used;
        while (used <= i && !atomic_compare_exchange_weak(&saves->slots_used, &used, i + 1))
            continue;
        return &saves->slots[i];
    }
    return NULL;
}

/* Any thread may write for an open save. One in the background is new, unless its own thread is saving. */
static bool is_inside_another(const PulseSaves *saves, const SaveSlot *slot) {
    for (size_t i = 0; i < slots_used(saves); i++) {
        const SaveSlot *other = &saves->slots[i];
        if (other != slot && other->state == SAVE_OPEN &&
            (slot->kind != SAVE_BACKGROUND || (other->tid == slot->tid && other->kind != SAVE_BACKGROUND)))
            return true;
    }
    return false;
}

/* The slot opens before the gate is read, and the agent shuts the gate before it reads the slots. So either
 * the agent sees the save, or the save sees the gate. */
static void pass_gate(PulseSaves *saves, SaveSlot *slot, bool is_part, bool is_repeat) {
    for (;;) {
        slot->state = SAVE_OPEN;
        uint32_t gate = saves->gate;
        bool is_shut = gate == GATE_FOR_PARTS          ? !is_part
                       : gate == GATE_FOR_UNLIKE_PARTS ? !is_part || is_repeat
                                                       : false;
        /* A latecomer gets one turn, or quick saves would take it ahead of the peers that it was to join. */
        if (gate == GATE_FOR_LATECOMERS && !is_part)
            atomic_compare_exchange_strong(&saves->gate, &gate, GATE_FOR_PARTS);
        if (!is_shut)
            return;
        slot->state = SAVE_AT_GATE;
        poll(NULL, 0, GATE_POLL_MILLISECONDS);
    }
}

static void name_in_sections(PulseSaves *saves, const char *path) {
    for (size_t i = 0; i < slots_used(saves); i++) {
        SaveSlot *slot = &saves->slots[i];
        if (slot->state == SAVE_OPEN && slot->kind == SAVE_SECTION && slot->tid == own_tid())
            copy_absolute(slot->path, path);
    }
}

/* As when the script writes a picture for each sample. Counts the file in. */
static bool is_of_endless_series(PulsePage *page, const char *path) {
    PulseSaves *saves = &page->saves;
    Nanos now = clock_now();
    uint64_t mark = hash_without_digits(path);
    if (saves->series_mark != mark || saves->progress != pulse_strides(&page->progress) ||
        now - saves->ended_at > LONGEST_SERIES) {
        saves->series_mark = mark;
        saves->series_began = now;
        saves->series_length = 0;
    }
    saves->series_length++;
    return saves->series_length > MOST_FILES && now - saves->series_began > LONGEST_SERIES &&
           (saves->series_length > MOST_CHECKPOINT_FILES ||
            !(file_name_is_checkpoint(path) || saves_are_named_by(path)));
}

SaveSlot *saves_begin(PulsePage *page, SaveKind kind, const char *path) {
    PulseSaves *saves = &page->saves;
    SaveSlot *slot = take_slot(saves, SAVE_FREE);
    if (!slot && !(slot = take_slot(saves, SAVE_BROKEN)))
        return NULL;
    slot->kind = kind;
    slot->pid = getpid();
    slot->tid = own_tid();
    slot->began = clock_now();
    copy_absolute(slot->path, kind == SAVE_SECTION ? "" : path);
    bool is_inner = is_inside_another(saves, slot);
    if (is_inner || kind == SAVE_STREAM) {
        slot->state = SAVE_OPEN;
    } else {
        bool is_part =
            saves->progress == pulse_strides(&page->progress) && !has_mark(saves, pulse_hash(path));
        bool is_output = is_of_endless_series(page, path) && kind == SAVE_FILE;
        pass_gate(saves, slot, is_part && !is_output, has_mark(saves, hash_without_digits(path)));
        if (!is_part)
            saves->mark_count = 0;
    }
    if (!is_inner) {
        add_mark(saves, pulse_hash(path));
        add_mark(saves, hash_without_digits(path));
    }
    if (kind != SAVE_SECTION && *path)
        name_in_sections(saves, path);
    saves->begun++;
    faults_strike_save(page);
    return slot;
}

static bool holds_up_steps(const PulsePage *page, const SaveSlot *slot) {
    for (size_t i = 0; i < slots_used(&page->saves); i++) {
        const SaveSlot *outer = &page->saves.slots[i];
        if (outer != slot && outer->state == SAVE_OPEN && outer->tid == slot->tid &&
            outer->kind != SAVE_BACKGROUND)
            return false;
    }
    return slot->kind != SAVE_BACKGROUND && slot->tid == (page->owner ? page->owner : slot->pid);
}

void saves_end(PulsePage *page, SaveSlot *slot, bool whole) {
    PulseSaves *saves = &page->saves;
    if (!slot || slot->pid != getpid())
        return;
    saves->progress = slot->progress = pulse_strides(&page->progress);
    saves->ended_at = clock_now();
    if (holds_up_steps(page, slot))
        saves->spent += saves->ended_at - slot->began;
    /* This mends what an earlier try left. */
    for (size_t i = 0; whole && i < slots_used(saves); i++) {
        SaveSlot *other = &saves->slots[i];
        bool is_over = other->state == SAVE_BROKEN || (other->state == SAVE_OPEN && other->pid != slot->pid &&
                                                       !evidence_process_lives(other->pid));
        if (is_over && strncmp(other->path, slot->path, SAVE_PATH_SIZE) == 0)
            other->state = SAVE_FREE;
    }
    slot->state = whole ? SAVE_FREE : SAVE_BROKEN;
}

void saves_note_written(PulsePage *page, const char *path) {
    saves_end(page, saves_begin(page, SAVE_FILE, path), true);
    copy_absolute(page->saves.written, path);
    page->saves.writer = getpid();
}

void saves_note_read(PulsePage *page, const char *path) {
    (void)snprintf(page->saves.read, SAVE_PATH_SIZE, "%s", path);
    page->saves.read_progress = pulse_strides(&page->progress);
}
