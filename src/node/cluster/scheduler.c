#include "node/cluster/scheduler.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "core/job/config.h"
#include "node/cluster/host_list.h"
#include "node/cluster/slurm_task.h"

enum {
    DEFAULT_PORT = 29500,
    /* Below torchrun's two ports, and below those that Linux hands out for outgoing connections. */
    FIRST_JOB_PORT = 20000,
    JOB_PORT_COUNT = 9001,
    HOSTS_FILE_LIMIT = 1 << 20
};

/* Slurm's numbers from here up stand for a batch script or the shell of an allocation. */
#define FIRST_SPECIAL_STEP INT64_C(0xFFFFFFF0)

typedef struct {
    const char *name;
    bool (*started_this)(void);
    const char *size_variable; /* NULL where only the user knows the size */
    const char *rank_variable;
    int (*locate)(SchedulerPlacement *placement, Error *error);
    bool joins_output;
} Scheduler;

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static int read_integer(const char *name, int min, int max, int *value, Error *error) {
    const char *text = variable(name) ? variable(name) : "";
    int64_t number;
    if (text_parse_integer(text, min, max, &number) < 0)
        return error_set(error, -EINVAL, "%s is \"%s\", which is not a number from %d to %d", name, text, min,
                         max);
    *value = (int)number;
    return 0;
}

static void set_host(SchedulerPlacement *placement, const char *host, size_t length) {
    (void)snprintf(placement->host, sizeof placement->host, "%.*s", (int)length, host);
}

/* Jobs that share a machine need different ports, and every node must come to the same one unaided. */
static void derive_port(SchedulerPlacement *placement) {
    unsigned hash = 0;
    for (const char *letter = placement->run_id; *letter; letter++)
        hash = (hash * 131 + (unsigned char)*letter) % JOB_PORT_COUNT;
    placement->port = FIRST_JOB_PORT + (int)hash;
}

int scheduler_port_beside(int port) {
    return FIRST_JOB_PORT + (port + JOB_PORT_COUNT / 2) % JOB_PORT_COUNT;
}

static int read_master_variables(SchedulerPlacement *placement, Error *error) {
    const char *host = variable("MASTER_ADDR");
    if (host)
        set_host(placement, host, strlen(host));
    return variable("MASTER_PORT") ? read_integer("MASTER_PORT", 1, UINT16_MAX, &placement->port, error) : 0;
}

static bool is_in_slurm_step(void) {
    const char *step = variable("SLURM_STEP_ID");
    int64_t number;
    return step && text_parse_integer(step, 0, FIRST_SPECIAL_STEP - 1, &number) == 0 &&
           variable("SLURM_JOB_ID");
}

static bool srun_started_this(void) {
    return is_in_slurm_step() && variable("SLURM_STEP_NODELIST") && !slurm_task_is_alone();
}

static int locate_in_slurm(SchedulerPlacement *placement, Error *error) {
    AUTO_BUFFER Buffer first = {0};
    const char *hosts = variable("SLURM_STEP_NODELIST");
    if (host_list_at(hosts, 0, &first) < 0)
        return error_set(error, -EINVAL, "SLURM_STEP_NODELIST is \"%s\", which is not a list of hosts",
                         hosts);
    set_host(placement, first.data, first.length);
    placement->hosts = hosts;
    int place = slurm_task_place(hosts, placement->nodes);
    if (place >= 0)
        placement->node_rank = place;
    /* A requeued job keeps its number, and must not meet what is left of its earlier run. */
    const char *requeues = variable("SLURM_RESTART_COUNT");
    (void)snprintf(placement->run_id, sizeof placement->run_id, "slurm-%s.%s%s%s", variable("SLURM_JOB_ID"),
                   variable("SLURM_STEP_ID"), requeues ? "-requeue" : "", requeues ? requeues : "");
    derive_port(placement);
    return 0;
}

static bool open_mpi_started_this(void) {
    return variable("OMPI_COMM_WORLD_SIZE");
}

/* Open MPI 4 gives mpirun's addresses as "JOB.0;tcp://A,B:PORT", and 5 names the job "prterun-HOST-PID@1". */
static void find_mpirun(SchedulerPlacement *placement) {
    const char *uri = variable("OMPI_MCA_orte_hnp_uri");
    const char *addresses = uri ? strstr(uri, "tcp://") : NULL;
    const char *job = variable("PMIX_NAMESPACE");
    if (addresses) {
        addresses += strlen("tcp://");
        set_host(placement, addresses, strcspn(addresses, ",:"));
    } else if (job && strchr(job, '-') != strrchr(job, '-')) {
        const char *host = strchr(job, '-') + 1;
        set_host(placement, host, (size_t)(strrchr(job, '-') - host));
    }
}

static void prefer_loopback(SchedulerPlacement *placement, const char *local_size, const char *size) {
    if (text_equal(variable(local_size), variable(size)))
        set_host(placement, "127.0.0.1", HOST_SIZE);
}

static int locate_in_open_mpi(SchedulerPlacement *placement, Error *error) {
    find_mpirun(placement);
    prefer_loopback(placement, "OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE");
    if (variable("PMIX_NAMESPACE")) {
        (void)snprintf(placement->run_id, sizeof placement->run_id, "mpi-%s", variable("PMIX_NAMESPACE"));
        derive_port(placement);
    }
    return read_master_variables(placement, error);
}

/* srun can set PMI_RANK as well, but only MPICH's and Intel's launcher counts the local ranks. */
static bool hydra_started_this(void) {
    return variable("PMI_SIZE") && variable("MPI_LOCALNRANKS");
}

static int locate_in_hydra(SchedulerPlacement *placement, Error *error) {
    prefer_loopback(placement, "MPI_LOCALNRANKS", "PMI_SIZE");
    return read_master_variables(placement, error);
}

/* Newer operators set PET_NNODES and its kin, which are options, and count workers in WORLD_SIZE. */
static bool kubeflow_started_this(void) {
    return variable("KUBERNETES_SERVICE_HOST") && variable("MASTER_ADDR") && variable("WORLD_SIZE") &&
           variable("RANK") && !variable("PET_NNODES");
}

static bool indexed_job_started_this(void) {
    return variable("JOB_COMPLETION_INDEX");
}

/* The kubelet writes the pod's full name, POD.SUBDOMAIN.NAMESPACE.svc.CLUSTER, into its hosts file. */
static bool append_pod_domain(const char *pod, Buffer *name) {
    AUTO_BUFFER Buffer hosts = {0};
    if (file_read("/etc/hosts", HOSTS_FILE_LIMIT, &hosts) < 0 || hosts.length == 0)
        return false;
    char *rest = hosts.data;
    for (const char *word; (word = strsep(&rest, " \t\n"));) {
        if (text_starts_with(word, pod) && word[strlen(pod)] == '.') {
            buffer_append_text(name, word + strlen(pod));
            return true;
        }
    }
    return false;
}

/* A pod's host name is JOB-INDEX. */
static int locate_in_indexed_job(SchedulerPlacement *placement, Error *error) {
    char own[HOST_NAME_MAX + 1] = "";
    gethostname(own, sizeof own - 1);
    own[strcspn(own, ".")] = '\0';
    const char *dash = strrchr(own, '-');
    if (dash && text_equal(dash + 1, variable("JOB_COMPLETION_INDEX"))) {
        (void)snprintf(placement->run_id, sizeof placement->run_id, "%.*s", (int)(dash - own), own);
        AUTO_BUFFER Buffer first = {0};
        buffer_printf(&first, "%s-0", placement->run_id);
        if (append_pod_domain(own, &first))
            set_host(placement, first.data, first.length);
    }
    return read_master_variables(placement, error);
}

/* Innermost first: mpirun's ranks inherit the variables of the Slurm step or the pod that it runs in. */
static const Scheduler SCHEDULERS[] = {
    {"Open MPI", open_mpi_started_this, "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", locate_in_open_mpi,
     true},
    {"MPICH", hydra_started_this, "PMI_SIZE", "PMI_RANK", locate_in_hydra, true},
    {"Slurm", srun_started_this, "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", locate_in_slurm, true},
    {"Kubeflow", kubeflow_started_this, "WORLD_SIZE", "RANK", read_master_variables, false},
    {"Kubernetes", indexed_job_started_this, NULL, "JOB_COMPLETION_INDEX", locate_in_indexed_job, false},
};

static int place_by(const Scheduler *scheduler, int nodes_given, SchedulerPlacement *placement,
                    Error *error) {
    int nodes = nodes_given;
    if (scheduler->size_variable && read_integer(scheduler->size_variable, 1, MAX_NODES, &nodes, error) < 0)
        return -EINVAL;
    if (nodes <= 1 || (nodes_given != 0 && nodes_given != nodes))
        return 0;
    int last_rank = scheduler->size_variable ? nodes - 1 : INT_MAX;
    if (read_integer(scheduler->rank_variable, 0, last_rank, &placement->task, error) < 0)
        return -EINVAL;
    placement->node_rank = placement->task;
    placement->scheduler = scheduler->name;
    placement->joins_output = scheduler->joins_output;
    placement->nodes = nodes;
    placement->port = DEFAULT_PORT;
    return scheduler->locate(placement, error);
}

int scheduler_place(int nodes_given, SchedulerPlacement *placement, Error *error) {
    *placement = (SchedulerPlacement){0};
    if (variable("SLURM_JOB_ID"))
        placement->warning_signals = UINT64_C(1) << (SIGUSR1 - 1) | UINT64_C(1) << (SIGUSR2 - 1);
    /* A job inside a worker inherits variables that describe the job around it. */
    if (variable("TORCHELASTIC_RUN_ID"))
        return 0;
    for (size_t i = 0; i < COUNT_OF(SCHEDULERS); i++)
        if (SCHEDULERS[i].started_this())
            return place_by(&SCHEDULERS[i], nodes_given, placement, error);
    return 0;
}
