#include "agent/caller.h"

#include "base/file.h"

#define VARIABLE "HEELER_CALLER"

void caller_read(Caller *caller) {
    const char *text = getenv(VARIABLE);
    json_auto_t *fields = text ? json_loads(text, 0, NULL) : NULL;
    *caller = (Caller){
        .pid = (pid_t)json_get_integer(fields, "pid", 0),
        .pids_fd = (int)json_get_integer(fields, "pids_fd", -1),
        .report_fd = (int)json_get_integer(fields, "report_fd", -1),
        .lifeline = (int)json_get_integer(fields, "lifeline", -1),
        .agent = (pid_t)json_get_integer(fields, "agent", 0),
        .standbys = json_incref(json_object_get(fields, "standbys")),
    };
    unsetenv(VARIABLE);
}

void caller_release(Caller *caller) {
    json_decref(caller->standbys);
}

void caller_tell(int *fd, const json_t *document) {
    if (*fd < 0 || !document)
        return;
    AUTO_BUFFER Buffer text = {0};
    json_append_to(&text, document, JSON_COMPACT);
    buffer_append_text(&text, "\n");
    (void)fd_write_all(*fd, text.data, text.length);
    fd_close(fd);
}
