/* `heeler restart`: the ranks are parked at one step, and another attempt goes on from there. */
#include "core/job/leader_keep.h"

/* Within the time for which a node keeps the user's connection. */
#define PARKING_PATIENCE (90 * SECOND)

static void answer(Leader *leader, int peer, int question, const char *done, const char *error) {
    AUTO_MODEL Answer *reply = MODEL_NEW(Answer);
    *reply = (Answer){.done = text_new(done), .error = text_new(error)};
    leader_answer(leader, &(OpenQuestion){peer, question}, 1, reply);
}

static void conclude(Leader *leader, const char *done, const char *error) {
    RestartRequest *request = &leader->keeping.restart;
    request->is_open = false;
    answer(leader, request->peer, request->question, done, error);
}

static void restart(Leader *leader, StopWay way, const char *how) {
    leader_note(leader, "restarting on request, %s; this uses no restart", how);
    AUTO_FREE char *done = xformat("restarting %s", how);
    conclude(leader, done, NULL);
    leader->keeping.promised = leader->keeping.committed.edition.serial;
    keep_enter(leader, KEEPING_OVER);
    attempt_stop(leader, way, JOB_NONE, 0);
}

static char *describe_start(const Leader *leader) {
    const Edition *kept = &leader->keeping.committed.edition;
    return kept->serial ? xformat("from step %lld", (long long)kept->step)
                        : xstrdup("from the script's own checkpoint, or from the beginning");
}

/* Ranks that are not parked get the time to save for themselves. */
static void give_up_parking(Leader *leader, const char *why) {
    AUTO_FREE char *start = describe_start(leader);
    AUTO_FREE char *error =
        xformat("%s, so a restart would lose work. It runs on; with --force it starts again %s", why, start);
    if (leader->keeping.restart.insists)
        restart(leader, WAY_ASK, start);
    else
        conclude(leader, NULL, error);
}

static const char *find_objection(const Leader *leader) {
    if (leader->phase == PHASE_GATHERING)
        return "no attempt is running: it is waiting for nodes, or to restart";
    if (leader->phase != PHASE_RUNNING || leader->leaving || leader->inquiry.look >= LOOK_CRASH)
        return "it is stopping";
    return leader->warning ? "its time limit has been announced" : NULL;
}

void restart_request_check(Leader *leader, const KeepTally *tally) {
    const Keeping *keeping = &leader->keeping;
    const KeepSession *session = &keeping->session;
    const Edition *kept = &keeping->committed.edition;
    if (!keeping->restart.is_open)
        return;
    bool is_late = leader->now - keeping->restart.since >= PARKING_PATIENCE;
    bool is_parked = rounds_are_parked(leader);
    bool loses_nothing = session->stage == KEEPING_IDLE ? !leader->pace.stepped
                                                        : (is_parked || is_late) && tally->step <= kept->step;
    AUTO_FREE char *start = describe_start(leader);
    const char *objection = find_objection(leader);
    if (objection)
        conclude(leader, NULL, objection);
    else if (kept->serial && loses_nothing)
        restart(leader, WAY_KILL, start);
    else if (session->stage == KEEPING_IDLE)
        give_up_parking(leader,
                        "it keeps no state: no rank has called heeler.keep(), or been reached by --keep");
    else if (session->stage == KEEPING_OVER)
        give_up_parking(leader, tally->is_off ? "it has too little memory to keep its state"
                                              : "a rank has ended, and the others' state cannot be kept");
    else if (is_parked)
        give_up_parking(leader, "its state is not finite");
    else if (is_late)
        give_up_parking(leader, "its ranks have not all come to the end of a step");
}

void keep_hear_restart(Leader *leader, const Node *node, const QuestionMessage *question) {
    RestartRequest *request = &leader->keeping.restart;
    if (request->is_open)
        answer(leader, node->peer, question->id, NULL, "a restart has been asked for already");
    else
        *request = (RestartRequest){true, question->insists, node->peer, question->id, leader->now};
    leader->keeping.has_news = true;
}
