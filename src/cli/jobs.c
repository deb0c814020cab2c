#include "cli/jobs.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/say.h"
#include "base/text.h"
#include "model/codec.h"
#include "node/agent/control.h"
#include "node/proc/tree.h"

#include "model/define.h"

#define STATUS_PATIENCE (3 * SECOND)
#define MAX_ANSWER ((size_t)1 << 30)
#define LISTENING_FLAGS " 00010000 "

/* What a job says in place of an answer. */
#define EXCUSE_FIELDS(VALUE, LINK, _) VALUE(_, Text, error, REQUIRED)
RECORD(Excuse, EXCUSE_FIELDS);

static int connect_to(const char *name, Nanos patience) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", name);
    struct timeval limit = {.tv_sec = patience / SECOND};
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) < 0 ||
        connect(fd, (struct sockaddr *)&address,
                (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length)) < 0)
        return -errno;
    /* Anyone can take an abstract name. */
    return control_peer_is_own(fd) ? fd_take(&fd) : -EPERM;
}

/* Fills `answer`, a new record. Returns -EAGAIN for silence, and -EPROTO for an answer that does not fit. */
static int ask(const JobStatus *job, const char *question, Nanos patience, void *answer, Error *error) {
    AUTO_CLOSE int fd = connect_to(job->socket, patience);
    AUTO_FREE char *request = xformat("{\"ask\": \"%s\"}\n", question);
    AUTO_BUFFER Buffer text = {0};
    int result = fd < 0                                                 ? fd
                 : send(fd, request, strlen(request), MSG_NOSIGNAL) < 0 ? -errno
                                                                        : fd_read_all(fd, MAX_ANSWER, &text);
    if (result == -EAGAIN)
        return error_set(error, result, "job %d did not answer; it may be suspended", job->pid);
    Error cause;
    result = result == 0 && buffer_text(&text)[0] == '{'
                 ? value_decode(model_type(answer), answer, text.data, text.length, &cause)
                 : -ESRCH;
    if (result != -EPROTO)
        return result < 0 ? error_set(error, -ESRCH, "job %d ended before it could answer", job->pid) : 0;
    AUTO_MODEL Excuse *excuse = MODEL_DECODE(Excuse, text.data, text.length, NULL);
    if (excuse)
        return error_set(error, -EBUSY, "job %d cannot answer now: %s", job->pid, excuse->error);
    return error_set(error, result, "cannot read the answer of job %d: %.900s", job->pid, cause.text);
}

void *job_ask(const JobStatus *job, const char *question, const Type *type, Nanos patience, Error *error) {
    AUTO_MODEL void *answer = model_new(type);
    return ask(job, question, patience, answer, error) < 0 ? NULL : model_add_reference(answer);
}

Answer *job_order(const JobStatus *job, const char *order, const char *deed, Nanos patience, Error *error) {
    AUTO_MODEL Answer *answer = job_ask(job, order, &Answer_type, patience, error);
    if (answer && !answer->done)
        error_set(error, -EBUSY, "job %d was not %s: %s", job->pid, deed,
                  text_or(answer->error, "it gave no reason"));
    return answer && answer->done ? model_ref(answer) : NULL;
}

static void add_job(JobStatusList *jobs, int pid, const char *socket_name) {
    AUTO_MODEL JobStatus *silent = MODEL_NEW(JobStatus);
    *silent = (JobStatus){.pid = pid, .state = STATE_SILENT, .socket = xstrdup(socket_name)};
    AUTO_MODEL JobStatus *status = MODEL_NEW(JobStatus);
    Error error;
    int result = ask(silent, "status", STATUS_PATIENCE, status, &error);
    status->socket = xstrdup(socket_name);
    if (result == 0 || result == -EAGAIN)
        LIST_ADD(*jobs, model_ref(result == 0 ? status : silent));
    else if (result == -EPROTO)
        say("%s", error.text);
}

/* Chooses a job by the pid in its socket's name, or by the socket. */
typedef bool JobFilter(const void *context, int pid, const char *socket_name);

/* A job that is not chosen is not asked, or waited for. */
static JobStatusList list_chosen(JobFilter *is_chosen, const void *context) {
    JobStatusList jobs = {0};
    AUTO_FREE char *prefix = xformat(" @" CONTROL_NAME_PREFIX "%u/", geteuid());
    AUTO_BUFFER Buffer table = {0};
    (void)file_read("/proc/net/unix", MAX_ANSWER, &table);
    for (char *rest = table.data, *line; (line = strsep(&rest, "\n"));) {
        const char *found = strstr(line, prefix);
        if (!found || !strstr(line, LISTENING_FLAGS))
            continue;
        int pid = (int)strtol(found + strlen(prefix), NULL, 10);
        if (is_chosen(context, pid, found + 2))
            add_job(&jobs, pid, found + 2);
    }
    return jobs;
}

static bool has_pid(const void *only, int pid, const char *socket_name) {
    (void)socket_name;
    return *(const int64_t *)only <= 0 || pid == *(const int64_t *)only;
}

static JobStatusList list(int64_t only) {
    return list_chosen(has_pid, &only);
}

/* The pid in the name may be a container's. The kernel gives the agent's as this process knows it. */
static bool is_among(const void *processes, int pid, const char *socket_name) {
    if (!process_list_has(processes, pid))
        return false;
    AUTO_CLOSE int fd = connect_to(socket_name, STATUS_PATIENCE);
    struct ucred agent;
    AUTO(process_list_release) ProcessList above = {0};
    if (fd >= 0 && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &agent, &(socklen_t){sizeof agent}) == 0)
        process_list_lineage(agent.pid, &above);
    return process_list_has(&above, pid);
}

bool job_find_guardian(const JobStatus *job, ProcessInfo *guardian) {
    return process_read(job->pid, guardian) == 0 &&
           is_among(&(ProcessList){.items = guardian, .count = 1}, job->pid, job->socket);
}

JobStatusList jobs_around(pid_t pid) {
    AUTO(process_list_release) ProcessList lineage = {0};
    process_list_lineage(pid, &lineage);
    for (size_t i = 0; i < lineage.count; i++) {
        JobStatusList jobs = list_chosen(is_among, &(ProcessList){.items = lineage.items + i, .count = 1});
        if (jobs.count > 0)
            return jobs;
    }
    AUTO(process_list_release) ProcessList below = {0};
    (void)process_list_tree(pid, &below);
    return list_chosen(is_among, &below);
}

JobStatusList jobs_list(const char *name) {
    int64_t pid;
    JobStatusList named =
        name && text_parse_integer(name, 1, INT32_MAX, &pid) == 0 ? list(pid) : (JobStatusList){0};
    return named.count ? named : list(0);
}

JobStatus *job_status(int64_t pid) {
    AUTO(JobStatusList_release) JobStatusList jobs = list(pid);
    return model_ref(LIST_AT(jobs, 0));
}

static bool is_meant(const JobStatus *job, const char *name) {
    int64_t pid;
    const char *program = text_or(job->program, "");
    return !name || (text_parse_integer(name, 1, INT32_MAX, &pid) == 0 && pid == job->pid) ||
           text_equal(name, job->run_id) || text_equal(name, program) ||
           text_equal(name, path_base_name(program));
}

/* As the tasks of one srun are, each with its heeler. */
static bool are_one_job(const JobStatus *a, const JobStatus *b) {
    return a->nodes.value > 1 && text_equal(a->run_id, b->run_id) && !text_equal(a->run_id, "none");
}

JobStatus *jobs_choose(const JobStatusList *jobs, const char *name, Error *error) {
    JobStatus *chosen = NULL;
    size_t matches = 0;
    AUTO_BUFFER Buffer all = {0};
    FOR_EACH (job, *jobs) {
        buffer_printf(&all, "%s%d (%s)", all.length ? ", " : "", job->pid,
                      text_or(job->program, "not answering"));
        if (is_meant(job, name) && !(chosen && are_one_job(chosen, job))) {
            chosen = job;
            matches++;
        }
    }
    if (matches == 1)
        return chosen;
    if (all.length == 0 && name)
        error_set(error, -ESRCH, "no job is called '%s': you have no job running on this host", name);
    else if (all.length == 0)
        error_set(error, -ESRCH, "you have no job running on this host");
    else if (matches == 0)
        error_set(error, -ESRCH, "no job is called '%s'. Yours on this host are %s", name, all.data);
    else
        error_set(error, -EINVAL, "say which job, by its number: %s", all.data);
    return NULL;
}
