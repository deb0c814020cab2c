#include "node/probe/target.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

#define MAX_PROC_FILE ((size_t)64 << 20)

ProcPath target_path(const Target *target, const char *format, ...) {
    ProcPath path;
    size_t length = (size_t)snprintf(path.text, sizeof path.text, "/proc/%d/", target->live_tid);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(path.text + length, sizeof path.text - length, format, arguments);
    va_end(arguments);
    return path;
}

char *proc_read(const char *path) {
    Buffer text = {0};
    (void)file_read(path, MAX_PROC_FILE, &text);
    return buffer_take(&text);
}

char *proc_read_thread(pid_t pid, pid_t tid, const char *name) {
    ProcPath path;
    (void)snprintf(path.text, sizeof path.text, "/proc/%d/task/%d/%s", pid, tid, name);
    return proc_read(path.text);
}

char *proc_read_link(const char *path) {
    char destination[PATH_MAX];
    ssize_t length = readlink(path, destination, sizeof destination);
    return length > 0 ? xstrndup(destination, (size_t)length) : NULL;
}

const char *proc_field(const char *text, const char *key) {
    for (const char *at = text; (at = strstr(at, key)); at++)
        if (at == text || at[-1] == '\n')
            return at + strlen(key);
    return NULL;
}

int64_t proc_field_integer(const char *text, const char *key, int64_t fallback) {
    const char *value = proc_field(text, key);
    return value ? strtoll(value, NULL, 10) : fallback;
}

int *proc_list_numbers(const char *path, size_t limit, size_t *count) {
    *count = 0;
    DIR *folder = opendir(path);
    if (!folder)
        return NULL;
    int *numbers = NULL;
    size_t capacity = 0;
    for (const struct dirent *entry; *count < limit && (entry = readdir(folder));) {
        int64_t number;
        if (text_parse_integer(entry->d_name, 0, INT_MAX, &number) < 0)
            continue;
        numbers = xgrow(numbers, &capacity, *count + 1, sizeof *numbers);
        numbers[(*count)++] = (int)number;
    }
    closedir(folder);
    return numbers;
}

char *target_absolute_path(const Target *target, int folder_fd, const char *path) {
    if (path[0] == '/')
        return xstrdup(path);
    ProcPath link =
        folder_fd == AT_FDCWD ? target_path(target, "cwd") : target_path(target, "fd/%d", folder_fd);
    AUTO_FREE char *folder = proc_read_link(link.text);
    if (!folder)
        return xstrdup(path);
    while (text_starts_with(path, "./"))
        path += 2;
    return xformat("%s/%s", text_equal(folder, "/") ? "" : folder, path);
}

uint64_t target_auxiliary(const Target *target, uint64_t type) {
    AUTO_BUFFER Buffer vector = {0};
    (void)file_read(target_path(target, "auxv").text, MAX_PROC_FILE, &vector);
    for (size_t at = 0; at + sizeof(Elf64_auxv_t) <= vector.length; at += sizeof(Elf64_auxv_t)) {
        Elf64_auxv_t entry;
        memcpy(&entry, vector.data + at, sizeof entry);
        if (entry.a_type == type)
            return entry.a_un.a_val;
    }
    return 0;
}

static int fetch(void *source, uint64_t address, void *out, size_t length) {
    const Target *target = source;
    struct iovec here = {out, length};
    struct iovec there = {(void *)address, length};
    ssize_t got = target->memory_fd >= 0 ? pread(target->memory_fd, out, length, (off_t)address)
                                         : process_vm_readv(target->live_tid, &here, 1, &there, 1, 0);
    if (got < 0)
        return -errno;
    return (size_t)got == length ? 0 : -EFAULT;
}

/* Reading address 0 fails as a bad address only if reading is allowed at all. */
static bool can_use_system_call(Target *target) {
    char byte;
    int result = fetch(target, 0, &byte, 1);
    return result == 0 || result == -EFAULT;
}

/* A descriptor that was opened before an exec belongs to the old memory, and gives end of file. */
static bool descriptor_is_current(int fd) {
    char byte;
    return fd >= 0 && pread(fd, &byte, 1, 0) < 0 && errno == EIO;
}

static int explain_refusal(const Target *target, int code, Error *error) {
    if (code != -EACCES && code != -EPERM)
        return error_set(error, code, "its memory cannot be read: %m");
    AUTO_FREE char *status = proc_read(target_path(target, "status").text);
    AUTO_FREE char *scope = proc_read("/proc/sys/kernel/yama/ptrace_scope");
    int64_t owner = proc_field_integer(status, "Uid:", geteuid());
    const char *remedy = "run heeler as root, or with CAP_SYS_PTRACE (in Docker: --cap-add SYS_PTRACE)";
    if (owner != geteuid())
        return error_set(error, code,
                         "permission to read its memory was refused, as it belongs to user %lld: "
                         "become that user, or %s",
                         (long long)owner, remedy);
    if (scope[0] == '3')
        return error_set(error, code,
                         "permission to read its memory was refused, as kernel.yama.ptrace_scope "
                         "is 3: boot the host with a lower value");
    if (scope[0] == '1' || scope[0] == '2')
        return error_set(error, code,
                         "permission to read its memory was refused, as kernel.yama.ptrace_scope "
                         "is %c: set that to 0 with sysctl, or %s",
                         scope[0], remedy);
    return error_set(error, code, "permission to read its memory was refused: %s", remedy);
}

int target_open_memory(Target *target, int offered_fd, Error *error) {
    target->memory_fd = -1;
    if (!can_use_system_call(target)) {
        target->memory_fd = descriptor_is_current(offered_fd)
                                ? fcntl(offered_fd, F_DUPFD_CLOEXEC, 0)
                                : open(target_path(target, "mem").text, O_RDONLY | O_CLOEXEC);
        if (target->memory_fd < 0)
            return explain_refusal(target, -errno, error);
    }
    target->memory = memory_new(fetch, target);
    return 0;
}

static size_t fetch_pages(void *source, const struct iovec *here, const struct iovec *there, size_t count) {
    const Target *target = source;
    ssize_t got = process_vm_readv(target->live_tid, here, count, there, count, 0);
    return got < 0 ? 0 : (size_t)got / MEMORY_PAGE_BYTES;
}

void target_read_ahead(Target *target) {
    if (target->memory_fd < 0)
        memory_read_ahead(target->memory, fetch_pages);
}

bool target_find_python(const Target *target, LoadedObject *object) {
    return linker_find_object(target->memory, target_auxiliary(target, AT_PHDR),
                              target_auxiliary(target, AT_PHNUM), "python", "_PyRuntime", object);
}

void target_close_memory(Target *target) {
    if (target->memory)
        fd_close(&target->memory_fd);
    memory_free(target->memory);
    target->memory = NULL;
}
