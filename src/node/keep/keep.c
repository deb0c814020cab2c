#include "node/keep/keep.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#include "base/duration.h"
#include "base/say.h"
#include "base/text.h"
#include "node/keep/crew.h"
#include "node/keep/fetch.h"
#include "node/keep/folder.h"
#include "node/keep/serve.h"
#include "node/keep/stashes.h"
#include "view/state_folder.h"

/* A scheduler leaves about half a minute, of which writing needs the most. */
#define LONGEST_HOLD (10 * SECOND)
#define HOLD_WITHOUT_NEW_STEPS (1 * SECOND)
/* Whoever held the signal has found that the ranks have it anyway, or has sent a harsher one. */
#define HOLD_FORGOTTEN_AFTER (1 * SECOND)
#define LOOKING_PATIENCE (10 * SECOND)
#define RETRY_GAP (1 * SECOND)
#define FETCH_PATIENCE (30 * SECOND)
#define DISK_PATIENCE (10 * MINUTE)
#define QUIET_WAIT (2 * SECOND)

/* What lasts for one set of ranks. */
typedef struct {
    int64_t id;    /* 0 until the leader has asked */
    bool is_spent; /* its ranks have gone, so new ones need another */
    bool was_told_to_put_back;
    Nanos asked_at;
    bool has_restore;
    Edition restore;
    bool awaits_sources;
    Nanos retry_at;
    Nanos first_failure;
    Error refusal;
} Session;

typedef struct {
    Nanos since; /* 0 unless a signal is held back */
    Nanos asked_at;
    bool may_go;
} StopHold;

struct Keep {
    KeepHost host;
    int bell[2];
    Watch bell_watch;
    Timer soon;

    Slots slots;
    Crew crew;
    Disk disk;
    Fetcher fetcher;
    PieceServer server;
    Stashes stashes;

    Session session;
    bool has_had_session;
    bool follows_success;
    int64_t fetched;
    Error fetch_problem;
    StopHold hold;
    bool has_last_write;
    WriteDirective rescue; /* for keep_close(), since making a folder blocks */
    KeepStatus *told;      /* NULL until there is something to tell */
};

static bool is_looking(const Keep *keep) {
    return keep->session.id && !keep->session.has_restore && !keep->host.cluster->alone &&
           disk_moved_at(&keep->disk) != NEVER && clock_now() - keep->session.asked_at < LOOKING_PATIENCE;
}

static KeepStatus *describe(const Keep *keep) {
    const Session *session = &keep->session;
    bool has_session = session->id && !session->is_spent;
    KeepStatus *status = MODEL_NEW(KeepStatus);
    *status = (KeepStatus){
        .session = session->id,
        .wants_session = !has_session && crew_count(&keep->crew) > 0,
        .follows_success = keep->follows_success,
        .is_looking = is_looking(keep),
        .door = model_ref(keep->server.door),
        .fetched = keep->fetched,
        .fetch_problem = keep->fetch_problem.text[0] ? text_new(keep->fetch_problem.text) : NULL,
        .written = keep->disk.written,
        .has_stashes = stashes_are_pending(&keep->stashes),
        .holds_stop = keep->hold.since != 0,
        .refusal = session->refusal.text[0] ? text_new(session->refusal.text) : NULL,
    };
    crew_describe(&keep->crew, status);
    if (session->is_spent && !status->wants_session && !status->fell_at.known)
        SET_KNOWN(status->fell_at, keep->crew.reached.value);
    list_extend(&HoldingList_type, &status->holdings, &keep->disk.holdings);
    shelf_add_holdings(&keep->slots.shelf, &status->holdings);
    secrets_redact(keep->host.secrets, &Text_type, &status->inexact);
    secrets_redact(keep->host.secrets, &Text_type, &status->refusal);
    return status;
}

static void serve_ranks(Keep *keep, Numbers *wants) {
    Session *session = &keep->session;
    if (!session->has_restore || session->is_spent)
        return;
    crew_serve(&keep->crew, session->id, &session->restore, wants);
    if (session->awaits_sources || session->refusal.text[0] || clock_now() < session->retry_at)
        numbers_release(wants);
    session->awaits_sources |= wants->count > 0;
}

static bool differs_in_step_alone(const KeepStatus *status, const KeepStatus *told) {
    KeepStatus aligned = *status;
    aligned.is_routine = told->is_routine;
    aligned.step = told->step;
    aligned.step_time = told->step_time;
    return value_equal(&KeepStatus_type, &aligned, told);
}

static void end_session(Keep *keep) {
    fetcher_cancel(&keep->fetcher);
    keep->session.is_spent |= crew_count(&keep->crew) > 0;
    crew_retire(&keep->crew);
}

void keep_look(Keep *keep) {
    if (keep->hold.since && clock_now() - keep->hold.asked_at >= HOLD_FORGOTTEN_AFTER)
        keep->hold = (StopHold){0};
    if (crew_has_a_launcher(&keep->crew))
        end_session(keep);
    crew_look(&keep->crew);
    if (!keep->session.id && !keep->session.was_told_to_put_back && crew_count(&keep->crew) == 0)
        return;
    Numbers wants = {0};
    serve_ranks(keep, &wants);
    AUTO_MODEL KeepStatus *status = describe(keep);
    status->wants = wants;
    status->is_routine = keep->told && wants.count == 0 && differs_in_step_alone(status, keep->told);
    if (status->is_routine && status->step == keep->told->step)
        return;
    MODEL_REPLACE(keep->told, model_ref(status));
    keep->host.tell(keep->host.context, status);
}

static void on_change(void *context) {
    keep_look(context);
}

static void look_soon(Keep *keep) {
    loop_set_timer(keep->host.loop, &keep->soon, 0, on_change, keep);
}

static void on_bell(void *context, uint32_t events) {
    Keep *keep = context;
    char rings[4096];
    (void)events;
    (void)!read(keep->bell[0], rings, sizeof rings);
    keep_look(keep);
}

/* The other node may be lost, in which case the attempt is about to end anyway. */
static void bear_failed_restore(Keep *keep, const char *problem, bool is_final) {
    Session *session = &keep->session;
    Nanos now = clock_now();
    session->first_failure = session->first_failure ? session->first_failure : now;
    session->retry_at = now + RETRY_GAP;
    if (is_final || now - session->first_failure >= FETCH_PATIENCE + 2 * keep->host.job->node_timeout)
        error_set(&session->refusal, 0, "%s", problem);
}

static void on_fetched(void *context, int64_t id, const char *problem, bool is_final) {
    Keep *keep = context;
    if (id) {
        keep->fetched = id;
        error_set(&keep->fetch_problem, 0, "%s", text_or(problem, ""));
    } else {
        keep->session.awaits_sources = false;
        if (problem)
            bear_failed_restore(keep, problem, is_final);
    }
    keep_look(keep);
}

/* The address may be another once the leader has moved. */
static void open_door(Keep *keep, bool is_alone, const char *own_host) {
    const ClusterConfig *cluster = keep->host.cluster;
    Credentials *credentials = &keep->fetcher.credentials;
    if (keep->server.door && (is_alone || !text_equal(keep->server.door->host, own_host)))
        piece_server_close(&keep->server);
    if (is_alone || keep->server.door)
        return;
    int result = sodium_init() < 0 ? -EIO : credentials_init(credentials, cluster->token, false);
    credentials->is_optional = cluster->token_is_optional;
    if (result < 0 || (result = piece_server_open(&keep->server, credentials, own_host)) < 0)
        say("warning: other nodes cannot get the state that is kept here: %s", strerror(-result));
}

/* Ranks of an earlier session may still run, where only another node's launcher has started anew. */
static void begin_session(Keep *keep, const AskDirective *ask, const char *own_host) {
    if (keep->session.id && !keep->session.is_spent)
        end_session(keep);
    keep->session = (Session){.id = ask->session, .asked_at = clock_now()};
    keep->has_had_session = true;
    stashes_close(&keep->stashes, keep->follows_success ? ENDING_FINISHED : ENDING_CUT_SHORT);
    open_door(keep, ask->is_alone, own_host);
    if (keep->disk.folder && !keep->host.cluster->alone)
        disk_look(&keep->disk);
}

static void obey_write(Keep *keep, const WriteDirective *write) {
    keep->has_last_write |= write->is_last;
    if (write->is_rescue && !keep->disk.folder) {
        value_assign(&WriteDirective_type, &keep->rescue, write);
    } else if (keep->disk.folder) {
        if (write->is_last)
            disk_hurry(&keep->disk, &write->edition);
        disk_write(&keep->disk, write);
    } else if (write->pieces.count > 0) {
        say("warning: this node has no --keep-dir, so the state on disk is not whole");
        keep->disk.written = write->id;
    }
}

void keep_obey(Keep *keep, const KeepDirective *directive, const char *leader_host, const char *own_host) {
    bool is_current = !keep->session.is_spent;
    switch (directive->type) {
    case KEEP_ASK:
        begin_session(keep, &directive->ask, own_host);
        break;
    case KEEP_RESTORE:
        keep->session.has_restore = true;
        keep->session.restore = keep->slots.shelf.committed = directive->restore.edition;
        keep->follows_success = false;
        break;
    case KEEP_FETCH:
        if (is_current)
            fetcher_start(&keep->fetcher, &directive->fetch, leader_host);
        break;
    case KEEP_ROUND:
        if (is_current)
            crew_begin_round(&keep->crew, &directive->round);
        break;
    case KEEP_WRITE:
        obey_write(keep, &directive->write);
        break;
    case KEEP_LET_GO:
        keep->hold.may_go = keep->hold.since != 0;
        break;
    case KEEP_REST:
        if (is_current)
            crew_rest(&keep->crew);
        break;
    case KEEP_RESUMED:
        if (is_current)
            crew_tell_all_resumed(&keep->crew);
        break;
    case KEEP_PUT_BACK:
        keep->session.was_told_to_put_back = true;
        stashes_close(&keep->stashes, ENDING_CUT_SHORT);
        break;
    }
    look_soon(keep);
}

void keep_begin(Keep *keep, const StartOrder *order) {
    stashes_close(&keep->stashes, ENDING_CUT_SHORT);
    keep->session = (Session){0};
    keep->hold = (StopHold){0};
    keep->follows_success = false;
    keep->crew.has_peers = order->node_count > 1;
    MODEL_REPLACE(keep->told, NULL);
}

void keep_add_rank(Keep *keep, Rank *rank) {
    KeepOrders *orders = &rank->page->keep.orders;
    orders->agent = keep->bell_watch.callback ? getpid() : 0;
    orders->bell = keep->bell[1];
    orders->in_frameworks = keep->host.job->keeps_frameworks;
    orders->every = keep->host.job->keep_every;
    crew_add(&keep->crew, rank);
}

/* A launcher that starts ranks after others have succeeded is on to its next task. */
void keep_remove_rank(Keep *keep, const Rank *rank) {
    if (crew_has(&keep->crew, rank)) {
        crew_look(&keep->crew);
        keep->follows_success = crew_has_succeeded(&keep->crew);
        end_session(keep);
        look_soon(keep);
    }
    stashes_collect(&keep->stashes, rank->page);
    crew_remove(&keep->crew, rank);
}

void keep_end(Keep *keep) {
    keep->hold = (StopHold){0};
    FOR_EACH (hand, keep->crew.hands)
        stashes_collect(&keep->stashes, hand->rank->page);
    keep_look(keep);
    /* Other nodes' ranks may still be saving, and after a success only the job's outcome tells what stands.
     */
    if (!keep->crew.has_peers && !crew_has_succeeded(&keep->crew))
        stashes_close(&keep->stashes, ENDING_CUT_SHORT);
    end_session(keep);
    keep->session.is_spent = true;
    while (keep->crew.hands.count > 0)
        crew_remove(&keep->crew, keep->crew.hands.items[0]->rank);
}

static bool has_use_for_last_copy(const Keep *keep) {
    return keep->crew.round && !keep->crew.is_off && (keep->disk.folder || !keep->host.cluster->alone);
}

bool keep_holds_stop(Keep *keep) {
    StopHold *hold = &keep->hold;
    if (!hold->since && !has_use_for_last_copy(keep))
        return false;
    hold->asked_at = clock_now();
    hold->since = hold->since ? hold->since : hold->asked_at;
    look_soon(keep);
    Nanos patience = MIN(LONGEST_HOLD, keep->host.job->shutdown_timeout / 3);
    if (keep->crew.step <= keep->slots.shelf.committed.step)
        patience = MIN(patience, HOLD_WITHOUT_NEW_STEPS);
    if (!hold->may_go && clock_now() - hold->since < patience)
        return true;
    *hold = (StopHold){0};
    return false;
}

static void open_bell(Keep *keep) {
    keep->bell[0] = keep->bell[1] = -1;
    if (pipe2(keep->bell, O_CLOEXEC | O_NONBLOCK) == 0)
        (void)loop_watch(keep->host.loop, &keep->bell_watch, keep->bell[0], EPOLLIN, on_bell, keep);
}

/* The same on all of a job's nodes, which may each know the leader by another name. */
static char *identify_job(const KeepHost *host) {
    const ClusterConfig *cluster = host->cluster;
    if (cluster->alone)
        return xformat("%s %d %" PRId64, host->job->host, getpid(), clock_now());
    return xformat("%s %d %s", host->job->run_id, host->job->max_nodes,
                   cluster->token_is_optional ? "" : text_or(cluster->token, ""));
}

int keep_open(KeepHost host, Keep **opened, Error *error) {
    Keep *keep = *opened = xmalloc(sizeof *keep);
    Slots *slots = &keep->slots;
    *keep = (Keep){
        .host = host,
        .crew = {.slots = slots},
        .disk = {.loop = host.loop, .slots = slots, .changed = on_change, .context = keep},
        .fetcher =
            {.loop = host.loop, .slots = slots, .disk = &keep->disk, .ended = on_fetched, .context = keep},
        .server = {.loop = host.loop, .slots = slots, .disk = &keep->disk},
        .stashes = {.loop = host.loop, .settled = on_change, .context = keep},
    };
    open_bell(keep);
    if (!host.job->keep_dir)
        return 0;
    if (sodium_init() < 0)
        return error_set(error, -EIO, "libsodium did not start");
    AUTO_FREE char *identity = identify_job(&host);
    return disk_open(&keep->disk, host.job->keep_dir, identity, error);
}

/* With no word from a leader, it cannot know whether its newest copy is whole on the other nodes. */
static void write_unbidden(Keep *keep) {
    const Shelf *shelf = &keep->slots.shelf;
    AUTO(HoldingList_release) HoldingList holdings = {0};
    shelf_add_holdings(shelf, &holdings);
    WholeState whole_here = holdings_choose(&holdings);
    int64_t oldest = MAX(shelf->committed.serial, whole_here.edition.serial);
    FOR_EACH (held, holdings)
        if (keep->host.cluster->alone ? held->edition.serial == whole_here.edition.serial
                                      : held->edition.serial >= oldest)
            disk_write(&keep->disk, &(WriteDirective){.edition = held->edition, .pieces = held->pieces});
}

/* Every node picks the same name, so that those which share a file system fill one folder. */
static void rescue(Keep *keep) {
    const Edition *edition = &keep->rescue.edition;
    AUTO_FREE char *name = xformat("heeler-kept-%" PRId64 "-%08" PRIx32, edition->step,
                                   (uint32_t)(edition->origin ^ edition->serial));
    AUTO_FREE char *here = realpath(".", NULL);
    AUTO_FREE char *first = here ? xformat("%s/%s", here, name) : xstrdup(name);
    AUTO_FREE char *second = state_folder_beside(name);
    AUTO_FREE char *identity = identify_job(&keep->host);
    Error error = {"libsodium did not start"};
    if (sodium_init() < 0 || (disk_open(&keep->disk, first, identity, &error) < 0 &&
                              (!second || disk_open(&keep->disk, second, identity, &error) < 0)))
        say("warning: the state of step %" PRId64 " is lost: %s", edition->step, error.text);
    else
        disk_write(&keep->disk, &keep->rescue);
}

static void await_disk(Keep *keep) {
    Disk *disk = &keep->disk;
    for (Nanos note_at = clock_now() + QUIET_WAIT; disk_moved_at(disk) != NEVER;) {
        Nanos deadline = disk_moved_at(disk) + DISK_PATIENCE;
        if (clock_now() >= deadline) {
            say("warning: gave up on %s, where nothing has moved for %s", disk->folder,
                duration_format(DISK_PATIENCE).text);
            return;
        }
        if (clock_now() >= note_at) {
            say("waiting for the kept state in %s", disk->folder);
            note_at = NEVER;
        }
        loop_run_once(keep->host.loop, MIN(deadline, note_at));
    }
}

static void close_disk(Keep *keep, bool is_finished) {
    Disk *disk = &keep->disk;
    if (keep->rescue.pieces.count > 0)
        rescue(keep);
    if (disk->folder && !keep->has_had_session)
        say("warning: --keep-dir was not used: no rank has called heeler.keep(), or been reached by --keep");
    if (!disk->folder || !keep->has_had_session)
        return;
    folder_announce_leaving(disk->claim);
    if (is_finished)
        disk_empty(disk);
    else if (!keep->has_last_write)
        write_unbidden(keep);
    await_disk(keep);
    if (!is_finished && disk->last_written.serial && !disk->has_failed)
        say("the state of step %" PRId64 " is in %s%s", disk->last_written.step, disk->folder,
            keep->rescue.is_rescue ? "; to go on from it, give that folder to --keep-dir" : "");
}

void keep_close(Keep *keep, bool has_succeeded) {
    bool is_finished = has_succeeded && !keep->has_last_write;
    piece_server_close(&keep->server);
    fetcher_cancel(&keep->fetcher);
    stashes_close(&keep->stashes, is_finished ? ENDING_FINISHED : ENDING_CUT_SHORT);
    close_disk(keep, is_finished);
    stashes_finish(&keep->stashes);
}
