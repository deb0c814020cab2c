#include "node/keep/slots.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/descriptors.h"
#include "node/probe/oom.h"

#define BLOCK_BYTES 512
#define MOST_HEADROOM (INT64_C(2) << 30)

static PieceFile *find_or_make(Slots *slots, int slot, int piece) {
    for (size_t i = 0; i < slots->files.count; i++)
        if (slots->files.items[i].slot == slot && slots->files.items[i].piece == piece)
            return &slots->files.items[i];
    int fd = descriptor_open_scratch("heeler-kept");
    if (fd < 0)
        return NULL;
    (void)fchmod(fd, 0600);
    (void)fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL);
    LIST_ADD(slots->files, (PieceFile){.slot = slot, .piece = piece, .fd = fd});
    return &slots->files.items[slots->files.count - 1];
}

static int duplicate(const PieceFile *file) {
    int fd = file ? fcntl(file->fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
    return fd < 0 ? -errno : fd;
}

int slots_open(Slots *slots, int slot, int piece) {
    return duplicate(find_or_make(slots, slot, piece));
}

int slots_lend(Slots *slots, int slot, int piece) {
    PieceFile *file = find_or_make(slots, slot, piece);
    if (file)
        file->is_lent = true;
    return duplicate(file);
}

static void drop_unused(Slots *slots, int slot) {
    FOR_EACH (user, slots->users)
        if (user.slot == slot)
            return;
    for (size_t i = 0; i < slots->files.count; i++) {
        PieceFile *file = &slots->files.items[i];
        if (file->slot == slot && !file->is_lent && !shelf_piece(&slots->shelf, slot, file->piece))
            fd_close(&file->fd);
    }
    LIST_DROP_IF(slots->files, file, file.fd < 0);
}

void slots_take_back(Slots *slots) {
    for (size_t i = 0; i < slots->files.count; i++) {
        PieceFile *file = &slots->files.items[i];
        if (file->is_lent && !shelf_piece(&slots->shelf, file->slot, file->piece))
            fd_close(&file->fd);
        file->is_lent = false;
    }
    LIST_DROP_IF(slots->files, file, file.fd < 0);
}

/* A piece that was whole keeps its memory for one more turn, since it is most likely filled again. */
int slots_clear_spare(Slots *slots, const Edition *edition) {
    int slot = shelf_spare_slot(&slots->shelf);
    FOR_EACH (user, slots->users)
        if (user.slot == slot)
            errand_cancel(user.errand);
    LIST_DROP_IF(slots->users, user, user.slot == slot);
    drop_unused(slots, slot);
    shelf_clear(&slots->shelf, slot, edition);
    return slot;
}

void slots_enter(Slots *slots, int slot, Errand *errand) {
    LIST_ADD(slots->users, (SlotUser){errand, slot});
}

void slots_leave(Slots *slots, const Errand *errand) {
    LIST_DROP_IF(slots->users, user, user.errand == errand);
}

bool slots_load(Slots *slots, int slot, int piece, CargoList *cargo) {
    const PieceSeal *seal = shelf_piece(&slots->shelf, slot, piece);
    int fd = seal ? slots_open(slots, slot, piece) : -1;
    if (fd >= 0)
        LIST_ADD(*cargo, (Cargo){.seal = *seal, .fd = fd});
    return fd >= 0;
}

int64_t memory_file_bytes(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_blocks * BLOCK_BYTES : 0;
}

int64_t slots_bytes_in_use(const Slots *slots) {
    int64_t bytes = 0;
    FOR_EACH (file, slots->files)
        bytes += memory_file_bytes(file.fd);
    return bytes;
}

/* Where memfds are refused this is a real file, which must have its room before the disk can fill. */
int memory_file_grow(int fd, int64_t size) {
    struct stat status;
    if (fstat(fd, &status) == 0 && status.st_size >= size)
        return 0;
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK))
        return -posix_fallocate(fd, 0, size);
    /* The seal refuses it only if the file has grown further meanwhile. */
    return ftruncate(fd, size) < 0 && errno != EPERM ? -errno : 0;
}

int64_t memory_to_spare(void) {
    AUTO_MODEL MemoryGauge *gauge = oom_tightest_under("");
    return gauge ? MAX(gauge->limit - gauge->used - MIN(gauge->limit / 20, MOST_HEADROOM), 0) : LARGEST_COUNT;
}
